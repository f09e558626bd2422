// The analysis takes a run in segments of some seconds. Each stage fills in its part of the same values.
#pragma once

#include <cstdint>
#include <vector>

#include "capabilities.h"
#include "job.h"
#include "util/numbers.h"
#include "util/prefetch.h"

namespace nccl_skew {

// Why a call's stamps are set aside. Such a call blames nobody.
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

// What became of a call's time. The parts exclude what an overlapping call of the same rank has counted.
struct Blame {
  Nanos arrival_jitter = 0;
  Nanos network_jitter = 0;
  Nanos unresolved = 0;
  Index waited_for = kNobody;  // the rank that released it
  Index culprit = kNobody;     // the rank at the root of the largest part
};

// One rank's part in one operation. There are millions at a time, so what is used together shares a cache line.
struct alignas(kCacheLine) Call {
  enum Line : unsigned { kTimes = 1, kWork = 2, kStamps = 4, kBlame = 8, kAll = 15 };

  Index rank = 0;
  Index communicator = 0;
  std::int32_t position = 0;  // its rank within the communicator
  std::int32_t peer = 0;      // or the root
  Function function = Function::kUnknown;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  Flaw flaw = Flaw::kNone;
  std::uint32_t flags = 0;
  bool every_channel = true;  // contributed to the stamps
  // From matching.
  bool true_stop = false;     // the stop is the true finish
  bool follows_hole = false;  // the operation before it is lost, so the time since is not all this rank's own work
  bool paired = false;        // its kernel both sends and receives
  std::uint16_t batch_size = 1;
  std::uint16_t stream = 0;  // from the reader: its CUDA stream among its process's, or 0 if unknown
  // From alignment, in job time.
  Nanos arrival = 0;
  Nanos ready = 0;
  Nanos leave = 0;
  Nanos launch = 0;  // if `launched` is known

  // From matching.
  std::uint64_t signature = 0;  // what its kernel does; the same for ranks that do the same work
  std::uint64_t turn = 0;       // which time it does so
  GpuTime finished_by;          // a stamp that cannot precede the true finish, or zero
  // From the reader.
  std::uint64_t sequence = 0;
  std::uint64_t serial = 0;
  std::uint64_t batch = 0;
  std::uint64_t bytes = 0;
  RawTime launched;

  RawTime called;
  RawTime enqueued;
  RawTime seen;
  GpuTime start;
  GpuTime all_started;
  GpuTime stop;
  // For an operation that NCCL did not stamp, its kernel's span from CUPTI. Alignment makes stamps of them.
  RawTime kernel_start;
  RawTime kernel_end;

  GpuTime synced;    // where NCCL stamps a kernel's phases: the end of the initial sync,
  GpuTime computed;  // and of the compute, each on the last channel. Else zero.
  // Where the GPU's other kernels are known, as in KernelInput. Else the age is negative.
  float input_age = -1;
  std::uint8_t awaited = 0;
  std::uint16_t weight = 0;  // trace::Operation's
  // From attribution.
  Nanos release = 0;
  Blame blame;

  [[gnu::always_inline]] void prefetch(unsigned lines, void (*ask)(const void*) = touch) const {
    if ((lines & kTimes) != 0) ask(&rank);
    if ((lines & kWork) != 0) ask(&signature);
    if ((lines & kStamps) != 0) ask(&called);
    if ((lines & kBlame) != 0) ask(&synced);
  }
  bool resumes() const { return follows_hole && weight > 0; }  // after a gap between bursts
  bool usable() const { return flaw == Flaw::kNone; }
  // Within its operation: by position, except that a send comes before its receive.
  std::int32_t order() const { return is_message(function) ? (function == Function::kSend ? 0 : 1) : position; }
};

static_assert(offsetof(Call, signature) == kCacheLine && offsetof(Call, called) == 2 * kCacheLine &&
              offsetof(Call, synced) == 3 * kCacheLine && sizeof(Call) == 4 * kCacheLine);

// An operation's place among all others, which every shard agrees on.
struct Turn {
  Nanos seen = 0;
  Index rank = 0;  // these are of its first call
  std::uint64_t serial = 0;
  std::uint64_t sequence = 0;

  auto operator<=>(const Turn&) const = default;
};

// A collective, an all-to-all, or a send with its receive.
struct Operation {
  Index communicator = 0;
  Function function = Function::kUnknown;
  std::uint64_t sequence = 0;
  std::vector<Call> calls;  // a shard has those of its own ranks; an observer has all, in order
  Nanos seen = 0;           // roughly when it ended, from the job's start
  bool whole = false;       // every member has finished it
  bool mismatched = false;  // the members disagree on its size
  bool first = false;       // of its kind, so NCCL may have connected on demand
  std::uint32_t size = 0;   // its calls, in all shards
  Index first_rank = 0;     // these are of the first of them
  Algorithm algorithm = Algorithm::kUnknown;
  bool in_burst = false;
  std::uint64_t first_serial = 0;
  float weight = 1;  // how many operations it stands for

  // A time of its own, as part of a total.
  Nanos weighed(Nanos time) const { return weight == 1 ? time : to_nanos(as_real(time) * weight); }
  Turn turn() const { return {seen, first_rank, first_serial, sequence}; }
  std::uint64_t id() const { return hash_of(communicator, function, sequence, first_rank, first_serial, seen); }
  void sort_calls() {
    // A sort's own buffer would not be aligned for calls.
    std::vector<std::pair<std::int32_t, const Call*>> order;
    for (const Call& call : calls) order.emplace_back(call.order(), &call);
    if (std::ranges::is_sorted(order)) return;
    std::ranges::sort(order);
    calls = to_vector(order, [](const auto& place) { return *place.second; });
  }
};

// Collectives that were called between bursts.
struct BurstGap {
  Index communicator = 0;
  std::uint64_t calls = 0;
  Stretch time;
};

// One network message with both of its ends.
struct Wire {
  Index operation = 0;
  Index from = 0;
  Index to = 0;
  std::uint8_t channel = 0;
  bool proves = true;           // `arrived` is known to be an arrival, and not a net plugin's early completion
  std::uint16_t from_port = 0;  // trace::Transfer's
  std::uint32_t steps = 0;
  std::uint32_t bytes = 0;
  RawTime ready;  // on the sender's host
  RawTime free;   // on the receiver's: its buffer was posted, and the previous message was in. Zero if unknown.
  RawTime arrived;
  RawTime completed;           // on the sender's host. Zero if unknown.
  std::uint32_t from_nic = 0;  // trace::Nic ids, 0 if unknown
  std::uint32_t to_nic = 0;

  // From alignment, in job time.
  Nanos begin = 0;
  Nanos end = 0;

  Link link() const { return {from, to, channel}; }
};

struct Segment {
  // A shard has them by communicator and turn, which keeps a host's together. An observer has them by turn.
  std::vector<Operation> operations;
  // A shard has those that end at its own ranks, by receiver, sender, channel and turn. An observer has all, by
  // operation.
  std::vector<Wire> wires;
  bool crowded = false;  // it was cut short to save memory
  Capabilities sees;     // all through it
};

// The most calls in a segment, give or take a quarter. It sets how much memory the analysis takes.
inline std::size_t segment_calls(const Job& job) { return std::max<std::size_t>(96 * job.ranks.size(), 1 << 18); }

// A record of another subject than operations and clocks.
struct Telemetry {
  Index process = 0;
  Index host = 0;
  std::vector<Index> ranks;  // the process's, by its own number for each GPU; kNobody for a GPU outside the job
  trace::Record record;

  Index rank_of(std::size_t gpu) const { return gpu < ranks.size() ? ranks[gpu] : kNobody; }
};

// Raw clock evidence from around the segment in hand.
struct Evidence {
  std::vector<std::vector<trace::TimerSample>> timers;   // by rank
  std::vector<std::vector<trace::ClockSample>> clocks;   // by host
  std::vector<std::vector<trace::SyncStatus>> statuses;  // by host
  std::vector<Telemetry> telemetry;                      // since they were last handed on
};

}  // namespace nccl_skew
