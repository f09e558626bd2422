// The result of an analysis, ready to present. docs/reference/report.md explains each part.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fabric.h"
#include "model/alignment.h"
#include "model/segment.h"
#include "model/skipped.h"
#include "model/switches.h"
#include "pace.h"
#include "thresholds.h"
#include "util/histogram.h"

namespace nccl_skew {

struct Options {
  Nanos clock_tolerance = 10 * kMicrosecond;
  std::optional<double> price_per_gpu_hour;
  std::optional<Nanos> hang_timeout;  // else it is chosen from the job's own longest wait
  // The times choose what is analysed, and the ranks and communicators what is shown. Clocks are aligned on everything.
  Nanos from = kMinTime;
  Nanos to = kMaxTime;
  std::vector<bool> ranks;  // by index; empty chooses all
  std::vector<bool> communicators;
  std::vector<Stretch> stretches;                // empty chooses all
  const std::atomic<bool>* cancelled = nullptr;  // once that is set, the analysis throws Error
  std::shared_ptr<const FabricSources> fabric;

  bool has_telemetry() const { return fabric && fabric->telemetry; }
  bool wants_rank(Index rank) const { return ranks.empty() || ranks[rank]; }
  bool wants_time(Nanos time) const {
    const auto holds = [&](const Stretch& stretch) { return time >= stretch.begin && time <= stretch.end; };
    return time >= from && time <= to && (stretches.empty() || std::ranges::any_of(stretches, holds));
  }
  bool wants_communicator(Index communicator) const { return communicators.empty() || communicators[communicator]; }
  // For an observer, which has all of its calls.
  bool wants(const Operation& operation) const {
    const auto& calls = operation.calls;
    const auto usable = std::ranges::find_if(calls, [](const Call& v) { return v.usable(); });
    return wants_time(usable != calls.end() ? usable->arrival : operation.seen) &&
           wants_communicator(operation.communicator) &&
           std::ranges::any_of(calls, [&](const Call& v) { return wants_rank(v.rank); });
  }
};

enum class Cause { kArrivalJitter, kNetworkJitter, kClockError, kHang };
enum class Origin : std::uint8_t { kNone, kHost, kGpu, kUnknown };
// Why a host launched late.
enum class HostCause : std::uint8_t { kNone, kCpuContention, kCpuThrottled, kIo, kGc, kDataLoader, kOwnCode, kUnknown };
enum class Pattern { kSteady, kPeriodic, kIntermittent, kOneOff };
// What a finding follows, or what is wrong with a clock, or what is at the root of a hang.
enum class Kind {
  kDevice,
  kHost,
  kRole,
  kMoving,
  kLink,
  kNic,
  kSharedPath,
  kGroup,
  kOffset,
  kStep,
  kDrift,
  kTimescale,
  kRogueGrandmaster,
  kDelayAttack,
  kGone,
  kNeverCalled,
  kNotStarted,
  kCycle,
  kMismatch,
  kUntraced,
  kNeverJoined,
};
// A rank's part in a hang.
enum class RankState { kGone, kNeverCalled, kNotStarted, kStarted };

const char* name_of(Cause cause);
const char* name_of(Origin origin);
const char* name_of(HostCause cause);
const char* name_of(Pattern pattern);
const char* name_of(Kind kind);
const char* name_of(RankState state);

// A rank in a hang, and the operation that it is in or is missing from.
struct StuckRank {
  Index rank = 0;
  RankState state = RankState::kStarted;
  Index communicator = 0;
  Function function = Function::kUnknown;
  std::uint64_t sequence = 0;
  std::optional<std::uint64_t> bytes;  // unless it never called
  Index waits_for = kNobody;           // the next rank on the way to the root
  Nanos wait = 0;
};

// Of the run's wall time: how much sooner the job would have ended with something mended.
struct LostTime {
  double likely = 0;
  double lower = 0;
  double upper = 0;

  void operator+=(const LostTime& more) { *this = {likely + more.likely, lower + more.lower, upper + more.upper}; }
  LostTime operator*(double factor) const { return {likely * factor, lower * factor, upper * factor}; }
};

// Where a finding is at its worst, in the job's own words. Any part may be unknown.
struct Place {
  Index group = kNobody;
  std::optional<std::int64_t> step;
  std::string phase;
};

// Of a rank's work over the run, against its twins'.
enum class Pace : std::uint8_t { kUnsure, kOrdinary, kSlow };

struct Finding {
  Cause cause = Cause::kArrivalJitter;
  Kind kind = Kind::kDevice;
  bool proven = false;
  std::vector<Index> ranks;
  std::vector<Link> links;
  Index communicator = kNobody;
  Origin origin = Origin::kNone;
  std::string clock_link;
  Pattern pattern = Pattern::kSteady;
  std::uint64_t period = 0;  // in operations, if periodic
  std::uint64_t occurrences = 0;
  Nanos begin = 0;
  Nanos end = 0;
  Nanos size = 0;
  Total wait = 0;        // of the ranks and communicators that are shown
  Total whole_wait = 0;  // of all
  Nanos delay = 0;       // what it added to its rank's work or to transfers, whether or not that held the job up
  LostTime lost;
  Pace pace = Pace::kUnsure;
  Index host_to_drain = kNobody;  // if the fault stays with it and is costly
  bool costly = false;            // enough to drain a node for, now or once another fault that hides it is mended
  Total false_skew = 0;
  std::vector<Index> chain;  // from a rank that waited, to the root
  std::string summary;
  std::string advice;
  std::vector<std::string> context;         // what else was seen at the same time and place, a sentence each
  std::optional<std::uint64_t> first_step;  // if step time changed as it began
  std::vector<StuckRank> stuck;             // of a hang: every rank, roots and victims
  std::vector<std::int64_t> absent;         // in place of `ranks`, the numbers of those that never joined
  HostCause host_cause = HostCause::kNone;  // if its origin is the host
  Place place;
  std::vector<PortBlame> ports;
  double weight = 1;  // how many occurrences each one that was stamped stands for

  bool is_sampled() const { return weight >= 1.5; }
  // What they took together, stamped or not.
  double all_excess() const { return as_real(size) * as_real(occurrences) * weight; }
  // It has no `ranks`, since they are not part of the job as it was read.
  bool blames_unseen() const { return cause == Cause::kArrivalJitter && kind == Kind::kUntraced; }
};

struct Waits {
  Total arrival_jitter = 0;
  Total network_jitter = 0;
  Total unresolved = 0;
  Total hang = 0;

  Total total() const { return arrival_jitter + network_jitter + unresolved + hang; }
  void add(const Blame& blame, const Operation& operation) {
    arrival_jitter += operation.weighed(blame.arrival_jitter);
    network_jitter += operation.weighed(blame.network_jitter);
    unresolved += operation.weighed(blame.unresolved);
  }
  void add(const Waits& more) {
    arrival_jitter += more.arrival_jitter;
    network_jitter += more.network_jitter;
    unresolved += more.unresolved;
    hang += more.hang;
  }
};

struct RankRow {
  Histogram skew;
  Waits waits;
  Total caused = 0;  // wait of others that leads back to this rank
  std::uint64_t last = 0;
  std::optional<Offset> timer_offset;
  WallTime timer_offset_at;
  std::optional<double> slowness;  // the share by which its work is longer than its twins', if that is known closely
};

struct NicRow {
  struct Traffic {
    std::uint64_t messages = 0;
    Total bytes = 0;
    Total time = 0;  // from post to completion, summed
    Nanos longest = 0;
  };
  std::string name;
  std::string pci;
  std::string network;
  std::int64_t speed_mbps = 0;
  Traffic sent;
  Traffic received;
};

struct HostRow {
  std::optional<Offset> clock_offset;
  trace::ClockSource source = trace::ClockSource::kSystem;
  std::optional<trace::SyncStatus> status;
  Total false_skew = 0;
  std::vector<NicRow> nics;
};

struct CommunicatorRow {
  std::uint64_t collectives = 0;
  std::uint64_t between_bursts = 0;  // of those
  std::uint64_t incomplete = 0;
  Histogram skew;  // of the last rank
  Waits waits;
  std::optional<Bandwidth> bus_bandwidth;
  std::string algorithm;       // and protocol, of the same operations
  std::optional<Nanos> ended;  // when the last member that was seen to do so destroyed it
  bool networked = false;      // some of its messages were seen on the network
};

// Two ends that name each other's numbers.
struct RdmaConnection {
  trace::QueuePair from;
  trace::QueuePair to;
  bool ambiguous = false;  // other ends have those numbers too
};

struct LinkRow {
  Link link;
  Histogram one_way;
  Histogram jitter;  // over the link's own baseline for the size
  std::uint32_t from_nic_id = 0;
  std::uint32_t to_nic_id = 0;
  std::string from_nic;  // empty if unknown
  std::string to_nic;
  std::optional<Bandwidth> bandwidth;
  std::uint16_t from_port = 0;                 // of its last message, on the transport that can rebind
  std::vector<trace::Connection> connections;  // that it may use, if there is switch telemetry
  std::vector<RdmaConnection> queue_pairs;     // likewise
};

// The measured links that cross one switch of the cluster's topology.
struct SwitchRow {
  std::string name;
  std::uint64_t links = 0;
  std::vector<Link> slow;
};

// Pauses in the job's calls between bursts, whose like no burst met.
struct UnseenPauses {
  std::uint64_t count = 0;
  Total total = 0;
  Nanos longest = 0;
  Nanos longest_at = 0;
};

struct Report {
  Job job;
  Options options;
  Capabilities sees;  // all through the run
  Nanos begin = 0;
  Nanos end = 0;
  std::uint64_t collectives = 0;
  std::uint64_t measured = 0;        // of those, with usable stamps from every member
  std::uint64_t between_bursts = 0;  // of those
  UnseenPauses unseen_pauses;
  std::uint64_t incomplete = 0;
  std::uint64_t dropped_records = 0;
  Skipped skipped;
  std::array<std::uint64_t, static_cast<std::size_t>(Flaw::kCount)> set_aside{};
  Waits waits;
  LostTime lost;               // with everything mended
  double uneven = 0;           // the part of it that is no finding's, but the job's own
  double chores = 0;           // and of that, rank 0's logging and checkpoints
  double unnamed_network = 0;  // the part of `lost` for slow transfers, where no link stands out
  Nanos hung = 0;              // after `end`
  Total startup_wait = 0;      // the part of `waits` in first operations
  Total false_skew = 0;
  Index reference_host = 0;
  std::string clock_summary;
  std::vector<RankRow> ranks;
  std::vector<HostRow> hosts;
  std::vector<CommunicatorRow> communicators;
  std::vector<LinkRow> links;
  std::vector<Finding> findings;
  std::vector<std::string> warnings;
  std::optional<Steps> steps;
  std::optional<BaselineComparison> baseline;
  std::vector<Period> history;
  std::vector<SwitchRow> switches;
  FabricMap fabric;
  LinkSeries link_series;           // if there is switch telemetry
  std::string unseen;               // why the job may be communicating outside NCCL, if it may
  std::optional<Nanos> last_heard;  // of any rank
  std::vector<UtcMark> utc;

  bool priced() const { return measured == 0 || sees.gaps; }
  bool has_evidence() const { return measured > 0 || waits.total() > 0; }
  double stamped_share() const { return between_bursts > 0 ? 1 - as_real(between_bursts) / as_real(collectives) : 1; }
  // Zero if unknown.
  WallTime utc_at(Nanos time) const;
  // From `begin` to `end`, less what rotation has removed.
  Nanos covered() const;
  // Null if none of its messages was measured.
  const LinkRow* find_link(const Link& link) const;
  // Of all the chosen GPUs' time.
  double share_of_run(Total wait) const;
  // Of the run's wall time, a hang's included.
  double share_lost(double time) const;
  // For all of the job's GPUs.
  double gpu_hours_lost(double time) const;
};

const char* name_of(Flaw flaw);
constexpr double gpu_hours(Total wait) { return as_real(wait) / 3600e9; }

}  // namespace nccl_skew
