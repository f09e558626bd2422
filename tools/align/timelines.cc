#include "align/timelines.h"

namespace nccl_skew {
namespace {

// Samples from just outside the segment steady the fit at its ends.
constexpr Nanos kMargin = 2 * kSecond;

struct Activity {
  RawTime first;
  RawTime last;
  std::vector<RawTime> times;
};

// From the piece that holds most of the rank's visits.
std::optional<TimerMap> fit_timer(const std::vector<TimerPiece>& pieces, Activity& activity, Nanos tick) {
  if (pieces.empty()) return std::nullopt;
  const RawTime middle = quantile(activity.times, 0.5);
  const auto piece = std::prev(
      std::partition_point(pieces.begin() + 1, pieces.end(), [&](const TimerPiece& p) { return p.begin <= middle; }));
  const Nanos margin = std::any_of(piece->samples.begin(), piece->samples.end(), is_probed) ? kProbeReach : kMargin;
  std::vector<trace::TimerSample> near;
  std::copy_if(piece->samples.begin(), piece->samples.end(), std::back_inserter(near),
               [&](const trace::TimerSample& s) {
                 return time_of(s) >= activity.first - margin && time_of(s) <= activity.last + margin;
               });
  const bool enough = std::any_of(near.begin(), near.end(), [](const trace::TimerSample& s) { return bool(s.after); });
  return TimerMap(enough ? near : piece->samples, tick);
}

// A rank that NCCL never stamped has no timer, so its host's clock stands in.
void stamp_from_cupti(Visit& visit, std::optional<TimerMap>& timer) {
  if (!timer) timer = TimerMap::identity(0);
  const auto stamp = [&](RawTime time) { return GpuTime{wrapping_add(time.ns, timer->offset_at(time))}; };
  visit.start = visit.all_started = stamp(visit.kernel_start);
  visit.stop = visit.finished_by = stamp(visit.kernel_end);
  visit.true_stop = true;
  visit.flaw = Flaw::kNone;
}

void place(Visit& visit, const TimerMap& timer, RawTime origin, bool imported) {
  const double arrival = timer.raw_after(origin, visit.start);
  const double leave = timer.raw_after(origin, visit.stop);
  visit.arrival = to_nanos(arrival);
  visit.ready = to_nanos(timer.raw_after(origin, visit.all_started));
  visit.leave = to_nanos(leave);
  if (imported) return;
  // Only some stops are timed, so the last one may follow `seen` by as long as channels differ.
  constexpr double kEarly = 50 * kMicrosecond;
  constexpr double kLate = 10 * kMillisecond;
  const RawTime earliest =
      (visit.flags & trace::Operation::kGraph) != 0 ? visit.enqueued : std::max(visit.launched, visit.called);
  if ((earliest && arrival < as_real(earliest - origin) - kEarly) || arrival > as_real(visit.seen - origin) + kLate ||
      leave > as_real(visit.seen - origin) + 600 * kSecond) {
    visit.flaw = Flaw::kMisplaced;
  }
}

}  // namespace

Timelines build_timelines(const Job& job, const std::vector<RawTime>& origins, const Evidence& evidence,
                          Segment& segment) {
  std::vector<Activity> activities(job.ranks.size());
  for (const Operation& operation : segment.operations) {
    for (const Visit& visit : operation.visits) {
      if (!visit.usable()) continue;
      Activity& activity = activities[visit.rank];
      activity.first = activity.times.empty() ? visit.seen : std::min(activity.first, visit.seen);
      activity.last = std::max(activity.last, visit.seen);
      activity.times.push_back(visit.seen);
    }
  }

  Timelines lines{.timers = decltype(lines.timers)(job.ranks.size()),
                  .pieces = decltype(lines.pieces)(job.ranks.size()),
                  .clocks = decltype(lines.clocks)(job.hosts.size()),
                  .hosts_present = std::vector<bool>(job.hosts.size())};
  for (Index rank = 0; rank < job.ranks.size(); ++rank) {
    if (activities[rank].times.empty()) continue;
    lines.pieces[rank] = split_at_steps(evidence.timers[rank], job.ranks[rank].tick_ns);
    lines.timers[rank] = job.imported ? TimerMap::identity(kImportedStampError)
                                      : fit_timer(lines.pieces[rank], activities[rank], job.ranks[rank].tick_ns);
    for (TimerPiece& piece : lines.pieces[rank]) piece.samples = {};
    if (lines.timers[rank]) lines.hosts_present[job.ranks[rank].host] = true;
  }

  lines.from_cupti.resize(job.ranks.size());
  lines.begin = kInfinity;
  lines.end = -kInfinity;
  for (Operation& operation : segment.operations) {
    for (Visit& visit : operation.visits) {
      if (visit.kernel_end && (visit.flaw == Flaw::kUnstamped || visit.flaw == Flaw::kShifted)) {
        stamp_from_cupti(visit, lines.timers[visit.rank]);
        lines.from_cupti[visit.rank] = lines.hosts_present[job.ranks[visit.rank].host] = true;
      } else {
        visit.kernel_end = {};
      }
      if (visit.usable() && !lines.timers[visit.rank]) visit.flaw = Flaw::kMisplaced;
      if (visit.usable()) place(visit, *lines.timers[visit.rank], origins[job.ranks[visit.rank].host], job.imported);
    }
    lines.begin = std::min(lines.begin, as_real(operation.seen));
    lines.end = std::max(lines.end, as_real(operation.seen));
  }
  for (Wire& wire : segment.wires) {
    wire.begin = to_nanos(as_real(wire.ready - origins[job.ranks[wire.from].host]));
    wire.end = to_nanos(as_real(wire.arrived - origins[job.ranks[wire.to].host]));
  }
  for (Index host = 0; host < job.hosts.size(); ++host) {
    lines.clocks[host] =
        HostClock(evidence.clocks[host], origins[host] + to_nanos(lines.begin), origins[host] + to_nanos(lines.end));
    if (!job.imported && evidence.clocks[host].empty()) lines.hosts_present[host] = false;
  }
  return lines;
}

}  // namespace nccl_skew
