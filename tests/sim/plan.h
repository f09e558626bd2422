// What the simulator is asked to run: a job's shape, and its faults. This is the truth that findings are scored on.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "nccl_skew/trace/net_records.h"

namespace sim {

// Nanoseconds of true time.
inline constexpr double kUs = 1e3;
inline constexpr double kMs = 1e6;
inline constexpr double kSec = 1e9;

struct Link {
  int from = 0;
  int to = 0;
  int channel = 0;

  auto operator<=>(const Link&) const = default;
};

enum class FaultType {
  kLateGpu,
  kLateHost,
  kSlowStage,
  kMovingLateness,
  kSlowLink,
  kJitteryLink,
  kSlowNic,
  kSharedPath,
  kSlowGroup,
  kClockOffset,
  kClockStep,
  kClockDrift,
  kClockOnUtc,
  kTimerStep,
  // These are for the shapes that overlap.
  kSlowGpu,      // `size` is the share by which all its compute is longer
  kLoaderStall,  // before a step
  kSlowNetwork,  // of the ranks' host; `size` is the share by which its messages are longer
};

struct Fault {
  FaultType type = FaultType::kLateGpu;
  double size = 0;         // a delay, or a signed clock error; a drift reaches it at the job's end
  std::vector<int> ranks;  // whose work, NIC, tensor group, host clock or timer
  std::vector<Link> links;
  int first_step = 0;
  int last_step = 1 << 30;
  int every = 1;             // steps
  bool once_a_step = false;  // else before every piece of work
};

// Stamps that NCCL gets wrong, or records that the plugin loses, on one rank.
enum class Mishap { kNone, kZeroStop, kStopBeforeStart, kRingOverrun, kStaleStamps, kDropped };

enum class Shape {
  kSerial,    // everything on one stream
  kDdp,       // gradient buckets on a side stream, under the backward pass
  kFsdp,      // all-gathers one layer ahead, and reduce-scatters behind
  kHsdp,      // the same within each host, and all-reduces between hosts
  kPipeline,  // 1F1B, with tensor and data groups
  kExperts,   // all-to-alls around each layer's experts, and gradient buckets
  kServing,   // one tensor group, replayed from a CUDA graph
};

// For the shapes that overlap. `Plan::piece` is one layer's forward pass.
struct Model {
  int layers = 6;
  double transfer = 0.5;   // about how long a layer's collective takes, over the compute that it runs under
  bool streams = true;     // the trace has them
  bool reads_loss = true;  // every step ends with a small all-reduce, which the host waits for
  double gpu_spread = 0;   // healthy GPUs are slower or faster by up to this share
  double uneven = 0;       // and each replica's batch is longer or shorter
  double host_calls = 1;   // how long they take, against a Python framework's
  bool chores = false;     // rank 0 logs every fifth step, and writes a checkpoint every sixteenth
};

struct Plan {
  std::uint64_t seed = 1;
  Shape shape = Shape::kSerial;
  Model model;
  int tensor = 1;
  int data = 8;
  int pipeline = 1;
  int gpus_per_host = 2;
  int steps = 30;
  int microbatches = 2;
  double piece = 500 * kUs;  // of compute
  bool experts = false;      // an uneven all-to-all in every step
  bool broadcasts = false;   // a broadcast and a reduce in every step
  bool tree = false;         // between hosts; else rings
  int nccl_version = 22809;  // before 23100 a tree's stops are thread 0's
  bool network_events = true;
  bool rdma = true;  // a send completes when it is acknowledged; else, as on a socket, when it has been handed over
  double first_hosts_polling = 0;  // how much later it sees that
  bool graphs = false;
  bool checkpoints = false;
  double idle_gap = 0;         // halfway through
  bool ntp = false;            // hosts' clocks wander up to a millisecond apart; else they agree within 100 ns
  bool daemon = false;         // the trace has the time daemon's claim
  int stray_host = -1;         // its daemon has another grandmaster
  bool phc = false;            // the clocks that faults act on are PHCs, and the system clocks are on NTP
  bool probe = false;          // a 2 µs bracket of each GPU's timer every second
  double link_speed = 1;       // of every link between hosts, against the usual
  std::uint64_t max_size = 0;  // of a rank's trace, which is then rotated
  double budget = 0;           // for stamps, as a share of the time; 0 stamps everything
  int unbudgeted_rank = -1;    // it stamps everything all the same
  int tick = 32;
  int stamped_channels = 2;  // only two move data; each further one keeps within microseconds of one of those
  std::vector<Fault> faults;
  Mishap mishap = Mishap::kNone;
  int mishap_rank = 1;
  int absent_rank = -1;  // it never calls one more all-reduce, in which the others wait for ten seconds and are killed

  std::vector<int> placement;  // each host's number in a cluster, which also gives its GPUs their own UUIDs
  std::string user;
  std::map<int, std::vector<nccl_skew::trace::QueuePair>> queue_pairs;  // by rank
  double start = 0;                                                     // after the first job's

  int ranks() const { return tensor * data * pipeline; }
  int hosts() const { return (ranks() + gpus_per_host - 1) / gpus_per_host; }
  int host_of(int rank) const { return rank / gpus_per_host; }
  std::vector<int> ranks_on(int host) const {
    std::vector<int> found;
    for (int rank = host * gpus_per_host; rank < ranks() && host_of(rank) == host; ++rank) found.push_back(rank);
    return found;
  }
};

}  // namespace sim
