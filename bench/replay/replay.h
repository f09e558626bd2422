// Makes the callbacks that NCCL 2.28 makes for eager all-reduces, through version 5 of the profiler interface.
// As in NCCL, the plugin's mask decides what starts, and an event with a null handle gets no further call.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "abi/profiler.h"

namespace nccl_skew::bench {

using Plugin = abi::Profiler<abi::InitV5>;

// Throws when the file is no such plugin.
const Plugin& load_plugin(const std::string& path);

struct Shape {
  int channels = 16;
  int steps = 0;  // on each channel, in each direction
};

// One communicator's callbacks, a burst of collectives at a time.
class Replay {
 public:
  // `mask` is the one variable that NCCL has for all communicators.
  Replay(const Plugin& plugin, int* mask, Shape shape, std::uint64_t id, int burst);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay();

  // Draws the next burst's GPU stamps, so that the two parts below do nothing but call.
  void prepare(std::uint64_t gpu_now, std::uint64_t period_ns);
  // The launching thread's part, and then the proxy thread's. `events` is the mask in force.
  void launch(std::uint64_t events);
  void progress(std::uint64_t events);

  // For one collective, when the plugin gives every event a handle.
  static int callbacks(Shape shape, std::uint64_t events);

 private:
  void* start(abi::Event& event, std::uint64_t type, void* parent) const;
  void state(void* handle, int which, abi::StateArgument argument) const;
  void stop(void* handle) const;
  void transfer(void* collective, int channel, bool send, bool with_steps) const;

  const Plugin& plugin_;
  Shape shape_;
  int pid_;
  void* context_ = nullptr;
  std::uint64_t sequence_ = 0;
  std::vector<void*> collectives_;
  std::vector<std::uint64_t> stamps_;  // for each collective, its channels' starts and then their stops
  std::minstd_rand random_;
};

}  // namespace nccl_skew::bench
