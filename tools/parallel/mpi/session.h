// MPI from its start to its end, with no wait that lasts for ever.
//
// A thread of its own, the keeper, initialises and finalises. In between it sends heartbeats to the next process in a
// ring, so a peer that is only slow is still heard, and one that is stopped or dead is missed. A notice that the run
// is over goes from each process to those 1, 2, 4... places on, which also takes it round the dead.
#pragma once

#include <future>
#include <list>

#include "library.h"
#include "watchdog.h"

namespace nccl_skew::mpi {

inline constexpr int kParcelTag = 1;

class Session {
 public:
  // Throws Error if there is no library, or its world is not the launcher's.
  explicit Session(Launch launch);
  // All processes have to come here at about the same time.
  ~Session();

  const Launch& launch() const { return launch_; }
  void set_previous_host(std::string host);

  // Calls `work` with the library, which it has to itself. An error of MPI's ends the run.
  void use(const std::function<void(Library&)>& work);

  // Ends all processes with `status`.
  [[noreturn]] void abandon(int status);

 private:
  struct Signal {
    enum Kind : std::int32_t { kBeat, kFarewell, kAbandoned, kBroken } kind;
    std::int32_t status = 0;
  };
  struct Sending {
    Signal signal;
    Request request;
  };

  void keep(std::promise<void>& started);
  void start();
  void tend();
  std::optional<Signal> next_order();
  std::unique_lock<std::mutex> hold_library();
  void send(Signal signal, std::size_t places_on);
  bool all_sent();
  void listen();
  [[noreturn]] void end(Signal notice, bool own);
  [[noreturn]] void order_end(Signal notice);

  Launch launch_;
  Watchdog watchdog_{launch_};
  std::unique_ptr<Library> library_;
  std::mutex turnstile_;
  std::mutex library_mutex_;

  std::mutex orders_mutex_;
  std::condition_variable ordered_;
  std::optional<Signal> order_;  // to the keeper
  std::string previous_host_;

  // The keeper's own.
  std::list<Sending> sending_;
  Stopwatch silence_;
  bool previous_left_ = false;
  std::jthread keeper_;
};

}  // namespace nccl_skew::mpi
