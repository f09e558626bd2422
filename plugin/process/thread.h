#pragma once

#include <pthread.h>

#include <csignal>
#include <exception>
#include <functional>
#include <string>
#include <system_error>
#include <thread>

#include "process/log.h"

namespace nccl_skew::plugin {

// Starts a thread that is never joined, takes none of the job's signals and lets no exception out. If it cannot, as
// under a limit on processes, it warns and returns false. What the thread uses must never be destroyed, so no
// constructor calls this.
// Blocking signals also turns SIGXFSZ and SIGPIPE from our own writes into plain errors.
inline bool start_background_thread(const char* name, std::function<void()> body) {
  struct SignalsBlocked {
    sigset_t before{};
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  try {
    std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      try {
        body();
      } catch (const std::exception& error) {
        warn_once(std::string("recording stopped: ") + error.what());
      }
    }).detach();
    return true;
  } catch (const std::system_error& error) {
    warn_once(std::string("cannot start the thread ") + name + " (" + error.what() + "), so its part goes unrecorded");
    return false;
  }
}

}  // namespace nccl_skew::plugin
