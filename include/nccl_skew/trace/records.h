// What a trace holds: identities and operations here, and the other subjects in the headers below.
#pragma once

#include <variant>

#include "nccl_skew/trace/activity_records.h"
#include "nccl_skew/trace/clock_records.h"
#include "nccl_skew/trace/hardware_records.h"
#include "nccl_skew/trace/host_records.h"
#include "nccl_skew/trace/net_records.h"

namespace nccl_skew::trace {

struct Setting {
  std::string name;
  std::string value;

  bool operator==(const Setting&) const = default;
  NCCL_SKEW_FIELDS(name, value)
};

struct Process {
  static constexpr RecordType kType{1, "process", Section::kIdentity};
  std::string host;
  std::string boot;  // equal for two processes of a host only if they share its raw clock
  std::int64_t pid = 0;
  std::string program;
  std::string job;
  std::int64_t restart = 0;
  std::int64_t launcher_rank = -1;
  std::int32_t nccl_version = 0;
  std::int32_t profiler_version = 0;
  bool kernel_stamps = true;  // false when the plugin left them off to protect the job
  bool external_net = false;  // a net plugin is loaded, and may complete LL receives early
  std::vector<Setting> settings;
  std::string user;
  std::string account;  // these two are Slurm's
  std::string partition;
  std::string pod_namespace;

  NCCL_SKEW_FIELDS(host, boot, pid, program, job, restart, launcher_rank, nccl_version, profiler_version, kernel_stamps,
                   external_net, settings, user, account, partition, pod_namespace)
};

struct Gpu {
  static constexpr RecordType kType{2, "gpu", Section::kIdentity};
  std::uint32_t index = 0;  // within this stream
  std::string uuid;
  std::string pci;
  Nanos tick_ns = 1024;  // the longest that the timer may stand still

  NCCL_SKEW_FIELDS(index, uuid, pci, tick_ns)
};

struct Communicator {
  static constexpr RecordType kType{3, "communicator", Section::kIdentity};
  std::uint32_t index = 0;  // within this stream, never reused
  std::uint64_t id = 0;
  std::string name;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::int32_t nodes = 0;
  std::uint32_t gpu = 0;
  RawTime created;
  WallTime created_utc;

  NCCL_SKEW_FIELDS(index, id, name, rank, size, nodes, gpu, created, created_utc)
};

// It was destroyed or aborted. One that lives until its process ends has none.
struct CommunicatorEnd {
  static constexpr RecordType kType{11, "communicator_end", Section::kOperations};
  std::uint32_t communicator = 0;
  RawTime at;

  NCCL_SKEW_FIELDS(communicator, at)
};

// A call that makes a communicator, and that has waited a while for the other ranks. A later record with the same
// index replaces this one.
struct Rendezvous {
  static constexpr RecordType kType{12, "rendezvous", Section::kIdentity};
  std::uint32_t index = 0;
  std::uint64_t id = 0;   // equal on all who are to meet; not the id of the communicator that they make
  std::int32_t rank = 0;  // in a split, these two are the parent's
  std::int32_t size = 0;
  std::uint32_t gpu = 0;
  RawTime began;
  WallTime began_utc;
  RawTime failed;  // when the call returned an error, as after an abort
  bool met = false;

  NCCL_SKEW_FIELDS(index, id, rank, size, gpu, began, began_utc, failed, met)
};

// Something that the plugin wants the report to say.
struct Note {
  static constexpr RecordType kType{4, "note", Section::kIdentity};
  RawTime at;
  std::string text;

  NCCL_SKEW_FIELDS(at, text)
};

// Written at every flush. Counts are totals since the process began.
struct Heartbeat {
  static constexpr RecordType kType{5, "heartbeat", Section::kClocks};
  RawTime at;
  std::uint64_t operations = 0;          // that NCCL announced
  std::uint64_t dropped_operations = 0;  // of those, never written
  std::uint64_t dropped_events = 0;      // stamps, steps and other records lost to a full queue or backlog
  std::uint64_t stray_events = 0;        // about an operation or communicator that had ended
  std::uint64_t hidden_broadcasts = 0;   // called, but not announced by NCCL
  bool closed = false;                   // nothing was left to write: a trace that ends otherwise was cut
  std::uint64_t identity_chunks = 0;     // begun so far, so that a reader finds them by bisection

  NCCL_SKEW_FIELDS(at, operations, dropped_operations, dropped_events, stray_events, hidden_broadcasts, closed,
                   identity_chunks)
};

struct ChannelSpan {
  std::uint8_t channel = 0;
  GpuTime start;
  GpuTime stop;

  bool operator==(const ChannelSpan&) const = default;
  NCCL_SKEW_FIELDS(channel, start, stop)
};

struct KernelPhase {
  std::uint8_t channel = 0;
  std::uint8_t phase = 0;  // 0 initial sync, 1 compute, 2 final sync
  GpuTime start;
  GpuTime stop;

  bool operator==(const KernelPhase&) const = default;
  NCCL_SKEW_FIELDS(channel, phase, start, stop)
};

// One rank's part in a collective, a send or a receive. It has a compact encoding of its own.
struct Operation {
  static constexpr RecordType kType{9, "operation", Section::kOperations};
  enum Flag : std::uint32_t {
    kOpen = 1,        // still running at a flush; a later record with this serial replaces this one
    kGraph = 2,       // replayed from a CUDA graph
    kSymmetric = 4,   // a symmetric-memory kernel
    kCopyEngine = 8,  // no kernel, so no stamps
    kPartOfAllToAll = 16,
    kToSelf = 32,      // a local copy, which NCCL does not stamp
    kAbandoned = 64,   // its communicator or process ended while it was running
    kFromRings = 128,  // the plugin read its stamps itself, so no fault of NCCL's has shifted them
  };
  std::uint64_t serial = 0;  // counts the process's operations from 1
  std::uint32_t communicator = 0;
  Function function = Function::kUnknown;
  std::uint64_t sequence = 0;  // per function; for sends and receives, per peer and direction
  std::int32_t peer = 0;       // or the root
  std::uint64_t bytes = 0;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  std::uint32_t flags = 0;
  std::uint32_t planned_channels = 0;
  std::uint64_t batch = 0;  // the serial of the first operation in the same kernel
  std::uint64_t tag = 0;
  RawTime called;
  RawTime launched;
  RawTime enqueued;
  RawTime seen;  // when the plugin last heard of it
  std::vector<ChannelSpan> channels;
  std::vector<KernelPhase> phases;
  std::uint32_t cuda_stream = 0;  // as a number of the process's own; 0 if unknown
  std::uint16_t weight = 0;       // in a burst, how many operations it stands for; else 0

  bool operator==(const Operation&) const = default;
  NCCL_SKEW_FIELDS(serial, communicator, function, sequence, peer, bytes, algorithm, protocol, flags, planned_channels,
                   batch, tag, called, launched, enqueued, seen, channels, phases, cuda_stream, weight)
};

// A run of collectives between bursts. They were called, and nothing more is known.
struct Tally {
  static constexpr RecordType kType{13, "tally", Section::kOperations};
  std::uint32_t communicator = 0;
  Function function = Function::kUnknown;
  std::uint64_t sequence = 0;  // of the first
  std::uint64_t calls = 0;     // 0 where it only repeats how far an earlier one came
  std::uint64_t serial = 0;    // these three are of the last
  std::uint64_t bytes = 0;
  std::int32_t root = 0;
  RawTime begin;
  RawTime end;

  NCCL_SKEW_FIELDS(communicator, function, sequence, calls, serial, bytes, root, begin, end)
};

// A gap between two calls that was much longer than usual, in a burst or between two.
struct Pause {
  static constexpr RecordType kType{14, "pause", Section::kOperations};
  std::uint32_t gpu = 0;
  RawTime begin;
  RawTime end;
  Nanos excess_ns = 0;

  NCCL_SKEW_FIELDS(gpu, begin, end, excess_ns)
};

// One message on a network link.
struct Step {
  std::uint32_t index = 0;
  std::uint64_t bytes = 0;
  RawTime begun;  // a send's data was ready; a receive's buffer was posted
  RawTime ended;  // a send completed; a receive's data arrived

  bool operator==(const Step&) const = default;
  NCCL_SKEW_FIELDS(index, bytes, begun, ended)
};

// An operation's network activity with one peer, on one channel, in one direction.
struct Transfer {
  static constexpr RecordType kType{10, "transfer", Section::kOperations};
  std::uint64_t operation = 0;  // its serial
  std::int64_t owner_pid = 0;   // with PXN, the process of this host whose operation it is; else 0
  std::int32_t peer = 0;
  std::uint8_t channel = 0;
  bool send = false;
  std::uint32_t planned_steps = 0;
  std::vector<Step> steps;  // the sampled ones
  std::uint32_t nic = 0;    // a Nic's id, where the net plugin is wrapped
  std::uint32_t port = 0;   // a send's own, on the transport that can rebind

  bool operator==(const Transfer&) const = default;
  NCCL_SKEW_FIELDS(operation, owner_pid, peer, channel, send, planned_steps, steps, nic, port)
};

using CoreKinds =
    Kinds<Process, Gpu, Communicator, CommunicatorEnd, Rendezvous, Note, Heartbeat, Operation, Tally, Pause, Transfer>;
using Record = decltype(CoreKinds() + ClockKinds() + NetKinds() + ActivityKinds() + HardwareKinds() +
                        HostKinds())::In<std::variant>;

}  // namespace nccl_skew::trace
