// The analysis takes a run in segments of some seconds. Each stage fills in its part of the same values.
#pragma once

#include <cstdint>
#include <vector>

#include "model/job.h"
#include "model/numbers.h"

namespace nccl_skew {

// Why a visit's stamps are set aside. Such a visit blames nobody.
enum class Flaw : std::uint8_t {
  kNone,
  kUnstamped,   // NCCL gave no stamps: a copy-engine or early symmetric kernel, or stamps are off
  kUnfinished,  // still running when the trace ends
  kZero,        // a stamp of zero
  kStopBeforeStart,
  kOverrun,    // a later operation's stamps, after NCCL's ring of 64 was overrun
  kMisplaced,  // from before the launch or after the callback, as after NCCL's Broadcast fault
  kAcausal,    // left before another rank arrived, unlike its neighbours in time
  kShifted,    // an earlier operation's stamps, as NCCL before 2.31 gives after a send to self
  kCount,
};

// What became of a visit's time. The parts exclude what an overlapping visit of the same rank has counted.
struct Blame {
  Nanos arrival_jitter = 0;
  Nanos network_jitter = 0;
  Nanos unresolved = 0;
  Index waited_for = kNobody;  // the rank that released it
  Index culprit = kNobody;     // the rank at the root of the largest part
};

// One rank's part in one operation.
struct Visit {
  // From the reader.
  Index rank = 0;
  Index communicator = 0;
  std::int32_t position = 0;  // its rank within the communicator
  std::int32_t peer = 0;      // or the root
  Function function = Function::kUnknown;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  Flaw flaw = Flaw::kNone;
  std::uint32_t flags = 0;
  std::uint64_t sequence = 0;
  std::uint64_t serial = 0;
  std::uint64_t batch = 0;
  std::uint64_t bytes = 0;
  RawTime called;
  RawTime launched;
  RawTime enqueued;
  RawTime seen;
  GpuTime start;
  GpuTime all_started;
  GpuTime stop;
  bool every_channel = true;  // contributed to those stamps
  GpuTime synced;             // where NCCL stamps a kernel's phases: the end of the initial sync,
  GpuTime computed;           // and of the compute, each on the last channel. Else zero.
  // For an operation that NCCL did not stamp, its kernel's span from CUPTI. Alignment makes stamps of them.
  RawTime kernel_start;
  RawTime kernel_end;

  // From matching.
  GpuTime finished_by;          // a stamp that cannot precede the true finish, or zero
  std::uint64_t signature = 0;  // what its kernel does; the same for ranks that do the same work
  std::uint64_t turn = 0;       // which time it does so
  std::uint16_t batch_size = 1;
  bool true_stop = false;     // the stop is the true finish
  bool follows_hole = false;  // the operation before it is lost, so the time since is not all this rank's own work
  bool paired = false;        // its kernel both sends and receives

  // From alignment, in job time.
  Nanos arrival = 0;
  Nanos ready = 0;
  Nanos leave = 0;
  Nanos launch = 0;  // if `launched` is known

  // From attribution.
  Nanos release = 0;
  Blame blame;

  bool usable() const { return flaw == Flaw::kNone; }
};

// A collective, an all-to-all, or a send with its receive.
struct Operation {
  Index communicator = 0;
  Function function = Function::kUnknown;
  std::uint64_t sequence = 0;
  std::vector<Visit> visits;  // by position; a send comes before its receive
  Nanos seen = 0;             // roughly when it ended, from the job's start
  bool whole = false;         // every member has finished it
  bool mismatched = false;    // the members disagree on its size
  bool first = false;         // of its kind, so NCCL may have connected on demand
};

// One network message with both of its ends.
struct Wire {
  Index operation = 0;
  Index from = 0;
  Index to = 0;
  std::uint8_t channel = 0;
  bool proves = true;  // `arrived` is known to be an arrival, and not a net plugin's early completion
  std::uint32_t steps = 0;
  std::uint64_t bytes = 0;
  RawTime ready;  // on the sender's host
  RawTime free;   // on the receiver's: its buffer was posted, and the previous message was in. Zero if unknown.
  RawTime arrived;
  std::uint32_t from_nic = 0;  // trace::Nic ids, 0 if unknown
  std::uint32_t to_nic = 0;

  // From alignment, in job time.
  Nanos begin = 0;
  Nanos end = 0;
};

struct Segment {
  std::vector<Operation> operations;  // by `seen`
  std::vector<Wire> wires;            // by operation
};

// A record of another subject than operations and clocks.
struct Aside {
  Index process = 0;
  Index host = 0;
  std::vector<Index> ranks;  // the process's, by its own number for each GPU; kNobody for a GPU outside the job
  trace::Record record;
};

// Raw clock evidence from around the segment in hand.
struct Evidence {
  std::vector<std::vector<trace::TimerSample>> timers;   // by rank
  std::vector<std::vector<trace::ClockSample>> clocks;   // by host
  std::vector<std::vector<trace::SyncStatus>> statuses;  // by host
  std::vector<Aside> asides;                             // since they were last handed on
};

}  // namespace nccl_skew
