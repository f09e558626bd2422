// The state of the hardware and of the process. Codes 40 to 59.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

// NVML's word on one GPU. A reading that it refused is 0.
struct GpuState {
  static constexpr RecordType kType{40, "gpu_state", Section::kClocks};
  RawTime at;
  std::uint32_t gpu = 0;
  std::uint32_t sm_mhz = 0;
  std::uint32_t memory_mhz = 0;
  std::uint32_t celsius = 0;
  std::uint64_t reasons = 0;  // NVML's bits for why the clocks are held down

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(at);
    NCCL_SKEW_FIELD(gpu);
    NCCL_SKEW_FIELD(sm_mhz);
    NCCL_SKEW_FIELD(memory_mhz);
    NCCL_SKEW_FIELD(celsius);
    NCCL_SKEW_FIELD(reasons);
  }
};

// The process's cgroup ran out of CPU quota since the previous sample.
struct CpuThrottling {
  static constexpr RecordType kType{41, "cpu_throttling", Section::kClocks};
  RawTime at;
  std::uint64_t periods = 0;
  Nanos throttled_ns = 0;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(at);
    NCCL_SKEW_FIELD(periods);
    NCCL_SKEW_FIELD(throttled_ns);
  }
};

struct CounterRise {
  std::string name;
  std::uint64_t rise = 0;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(name);
    NCCL_SKEW_FIELD(rise);
  }
};

// What moved on one RDMA port since the previous sample.
struct PortChange {
  static constexpr RecordType kType{42, "port_change", Section::kClocks};
  RawTime at;
  std::string port;   // such as mlx5_0:1
  std::string state;  // its new state and rate, if either changed
  std::vector<CounterRise> counters;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(at);
    NCCL_SKEW_FIELD(port);
    NCCL_SKEW_FIELD(state);
    NCCL_SKEW_FIELD(counters);
  }
};

// The process has loaded a library that moves data between GPUs without NCCL.
struct Bypass {
  static constexpr RecordType kType{43, "bypass", Section::kIdentity};
  std::string library;

  static void fields(auto& self, auto& visit) { NCCL_SKEW_FIELD(library); }
};

// A transfer that has stood still for a second. It holds until its operation ends, or a later one replaces it.
struct StalledTransfer {
  static constexpr RecordType kType{44, "stalled_transfer", Section::kOperations};
  std::uint64_t operation = 0;  // this and the next five are as in Transfer
  std::int64_t owner_pid = 0;
  std::int32_t peer = 0;
  std::uint8_t channel = 0;
  bool send = false;
  std::uint32_t planned_steps = 0;
  // Bounds, since steps may be sampled. The words are Step's.
  std::uint32_t begun = 0;  // at least this many steps have begun
  std::uint32_t ended = 0;  // at most this many have ended
  bool over = false;        // it has finished after all
  // Of an operation between bursts, which has no record of its own. Else `called` is zero.
  std::uint32_t communicator = 0;
  Function function = Function::kUnknown;
  std::uint64_t sequence = 0;
  RawTime called;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(operation);
    NCCL_SKEW_FIELD(owner_pid);
    NCCL_SKEW_FIELD(peer);
    NCCL_SKEW_FIELD(channel);
    NCCL_SKEW_FIELD(send);
    NCCL_SKEW_FIELD(planned_steps);
    NCCL_SKEW_FIELD(begun);
    NCCL_SKEW_FIELD(ended);
    NCCL_SKEW_FIELD(over);
    NCCL_SKEW_FIELD(communicator);
    NCCL_SKEW_FIELD(function);
    NCCL_SKEW_FIELD(sequence);
    NCCL_SKEW_FIELD(called);
  }
};

// The operations that one GPU finished in some seconds. Summaries outlive the detail when a trace is rotated.
struct Summary {
  static constexpr RecordType kType{45, "summary", Section::kClocks};
  std::uint32_t gpu = 0;
  RawTime begin;
  RawTime end;
  std::uint64_t operations = 0;
  std::uint64_t bytes = 0;
  Nanos busy_ns = 0;   // inside NCCL's kernels, waiting or not
  Nanos stall_ns = 0;  // the longest time from one operation's end to the next one's
  RawTime stall_end;

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(gpu);
    NCCL_SKEW_FIELD(begin);
    NCCL_SKEW_FIELD(end);
    NCCL_SKEW_FIELD(operations);
    NCCL_SKEW_FIELD(bytes);
    NCCL_SKEW_FIELD(busy_ns);
    NCCL_SKEW_FIELD(stall_ns);
    NCCL_SKEW_FIELD(stall_end);
  }
};

using HardwareKinds = Kinds<GpuState, CpuThrottling, PortChange, Bypass, StalledTransfer, Summary>;

}  // namespace nccl_skew::trace
