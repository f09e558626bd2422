// For commands that run until they are told to stop.
#pragma once

#include <pthread.h>

#include <csignal>

#include "nccl_skew/time.h"

namespace nccl_skew::cli {

// Blocked before any thread starts, so that only `interrupted` ever sees them.
inline sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A log's reader that goes away, or a limit on file size, must not end it.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return signals;
}

inline bool interrupted(const sigset_t& signals, Nanos patience = 0) {
  const timespec wait{patience / kSecond, patience % kSecond};
  return sigtimedwait(&signals, nullptr, &wait) > 0;
}

}  // namespace nccl_skew::cli
