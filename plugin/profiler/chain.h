// A second profiler plugin, NCCL_SKEW_CHAIN, which sees the calls that NCCL would have made to it alone.
//
// NCCL holds one handle for an event, so a table gives both plugins' handles for it. Unlike our own callbacks, these
// take a lock and allocate.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>

#include "abi/profiler.h"
#include "profiler/lifetime.h"
#include "record/recorder.h"

namespace nccl_skew::plugin {

class Chain {
 public:
  // `recorder` is null when recording is off, and `own_events` is what it asks for.
  Chain(std::string name, int version, Recorder* recorder, std::uint64_t own_events);

  // NCCL makes these two calls in place of ours. `own` is our context, and the result is NCCL's.
  Handle open(Handle own, const NewCommunicator& communicator, int* mask);
  void close(Handle context);

  using Start = Handle(Recorder& recorder, Handle context, const abi::Event& event);
  Handle start(Handle context, abi::Event& event, Start* own_start);
  // These two pass the call on, and return our own handle for the event.
  Handle record_state(Handle handle, int state, abi::StateArgument* argument);
  Handle stop(Handle handle);

  Recorder* recorder() const { return recorder_; }

 private:
  using Plugin = abi::Profiler<abi::InitV5>;
  // An event or a communicator that the other plugin knows.
  struct Pair {
    Handle own;
    void* other = nullptr;
    Handle context;
    std::uint64_t type = 0;
    bool captured = false;
  };

  bool load();
  void complain(const std::string& problem);
  void follow_mask();
  Pair find(Handle handle);
  Pair other_context(Handle context, const Pair& parent, bool foreign);
  void* start_other(void* context, abi::Event& event, std::uint64_t type, void* parent);
  Handle remember(const Pair& pair);

  const std::string name_;
  const int version_;
  Recorder* const recorder_;
  const std::uint64_t own_events_;

  // Set while a communicator is open.
  void* library_ = nullptr;
  const Plugin* other_ = nullptr;
  int other_version_ = 0;
  int other_mask_ = 0;  // it keeps this variable's address, and may change it at any time
  std::atomic<int> followed_mask_{0};

  std::mutex mutex_;
  int* nccl_mask_ = nullptr;
  std::unordered_map<void*, Pair> contexts_;
  std::unordered_map<void*, Pair> events_;
  std::array<std::deque<Handle>, 2> stopped_;  // that may yet be named as parents: eager ones, and captured ones
  std::uint64_t serial_ = 0;
};

}  // namespace nccl_skew::plugin
