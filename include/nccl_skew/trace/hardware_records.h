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

  NCCL_SKEW_FIELDS(at, gpu, sm_mhz, memory_mhz, celsius, reasons)
};

// The process's cgroup ran out of CPU quota since the previous sample.
struct CpuThrottling {
  static constexpr RecordType kType{41, "cpu_throttling", Section::kClocks};
  RawTime at;
  std::uint64_t periods = 0;
  Nanos throttled_ns = 0;

  NCCL_SKEW_FIELDS(at, periods, throttled_ns)
};

struct CounterRise {
  std::string name;
  std::uint64_t rise = 0;

  NCCL_SKEW_FIELDS(name, rise)
};

// What moved on one RDMA port since the previous sample.
struct PortChange {
  static constexpr RecordType kType{42, "port_change", Section::kClocks};
  RawTime at;
  std::string port;   // such as mlx5_0:1
  std::string state;  // its new state and rate, if either changed
  std::vector<CounterRise> counters;

  NCCL_SKEW_FIELDS(at, port, state, counters)
};

// The process has loaded a library that moves data between GPUs without NCCL.
struct Bypass {
  static constexpr RecordType kType{43, "bypass", Section::kIdentity};
  std::string library;

  NCCL_SKEW_FIELDS(library)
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

  NCCL_SKEW_FIELDS(operation, owner_pid, peer, channel, send, planned_steps, begun, ended, over, communicator, function,
                   sequence, called)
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

  NCCL_SKEW_FIELDS(gpu, begin, end, operations, bytes, busy_ns, stall_ns, stall_end)
};

using HardwareKinds = Kinds<GpuState, CpuThrottling, PortChange, Bypass, StalledTransfer, Summary>;

}  // namespace nccl_skew::trace
