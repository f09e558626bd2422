// Tells of the transfers that stand still. It runs on the writer thread only.
#pragma once

#include <functional>
#include <map>

#include "nccl_skew/trace/stream_writer.h"
#include "record/progress.h"

namespace nccl_skew::plugin {

class Stalls {
 public:
  explicit Stalls(trace::StreamWriter& out) : out_(out) {}

  // What is known of an operation of this process.
  struct Owner {
    bool running = false;
    bool shown_again = false;
    const trace::Tally* unstamped = nullptr;  // its call, if that fell between bursts
  };
  // Before each flush, and after the open operations. `owner` takes a serial.
  void checkpoint(RawTime now, bool repeat, const std::function<Owner(std::uint64_t)>& owner);
  // What is left when the last communicator has gone will never move.
  void close_all();

 private:
  struct Watched {
    trace::StalledTransfer record;
    RawTime changed;
    bool shown = false;
  };
  void forget_stopped();

  trace::StreamWriter& out_;
  std::map<std::uint64_t, Watched> watched_;  // by serial
};

}  // namespace nccl_skew::plugin
