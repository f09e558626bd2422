#pragma once

#include <pthread.h>

#include <csignal>
#include <exception>
#include <functional>
#include <string>
#include <thread>

#include "record/log.h"

namespace nccl_skew::plugin {

// Starts a thread that is never joined, takes none of the job's signals and lets no exception out.
// Blocking signals also turns SIGXFSZ and SIGPIPE from our own writes into plain errors.
inline void start_background_thread(const char* name, std::function<void()> body) {
  struct SignalsBlocked {
    sigset_t before{};
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    try {
      body();
    } catch (const std::exception& error) {
      warn_once(std::string("recording stopped: ") + error.what());
    }
  }).detach();
}

}  // namespace nccl_skew::plugin
