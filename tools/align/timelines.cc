#include "align/timelines.h"

namespace nccl_skew {
namespace {

// Of several, the piece that holds most of the rank's visits.
const TimerPiece& main_piece(const std::vector<TimerPiece>& pieces, std::span<const Seat> seats) {
  if (pieces.size() == 1) return pieces.front();
  std::vector<RawTime> times;
  for (const Seat& seat : seats) {
    if (seat.visit->usable()) times.push_back(seat.visit->seen);
  }
  return std::ranges::upper_bound(pieces.begin() + 1, pieces.end(), median(times), {}, &TimerPiece::begin)[-1];
}

TimerMap fit_timer(const std::vector<trace::TimerSample>& samples, RawTime first, RawTime last, Nanos margin,
                   Nanos tick) {
  if (std::ranges::any_of(samples, is_probed)) margin = kProbeReach;
  const auto begin = std::ranges::lower_bound(samples, first - margin, {}, time_of);
  const std::span near(begin, std::ranges::upper_bound(begin, samples.end(), last + margin, {}, time_of));
  const bool enough = std::ranges::any_of(near, [](const trace::TimerSample& s) { return bool(s.after); });
  return TimerMap(enough ? near : samples, tick);
}

std::optional<Turn> first_after_jump(const Layout& layout, Index rank, const std::vector<TimerPiece>& jumps) {
  std::vector<Seat> seats = layout.seats(rank);
  std::ranges::stable_sort(seats, {}, [&](const Seat& seat) { return layout.operations()[seat.operation].turn(); });
  std::ptrdiff_t first = -1;
  for (const Seat& seat : seats) {
    const auto passed = std::ranges::count_if(jumps, [&](const TimerPiece& p) { return p.begin <= seat.visit->seen; });
    if (first < 0) first = passed;
    if (passed > first) return layout.operations()[seat.operation].turn();
  }
  return std::nullopt;
}

std::optional<Turn> earlier(std::optional<Turn> a, const std::optional<Turn>& b) { return !a || (b && b < a) ? b : a; }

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
  if (visit.launched) visit.launch = to_nanos(as_real(visit.launched - origin));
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

Timelines fit_timelines(const Layout& layout, const std::vector<RawTime>& origins, Evidence& evidence) {
  const Job& job = layout.job();
  Timelines lines{.gpus = ByRank<GpuTimeline>(layout.shard()),
                  .span = span_of(layout),
                  .clocks = std::vector<HostClock>(job.hosts.size()),
                  .hosts_present = std::vector<bool>(job.hosts.size())};
  for (const Index rank : layout.shard().ranks()) {
    const std::vector<Seat>& seats = layout.seats(rank);
    if (seats.empty()) continue;
    for (const Seat* seat : {&seats.front(), &seats.back()}) seat->visit->prefetch(Visit::kTimes | Visit::kStamps);
    prefetch(evidence.timers[rank]);
    GpuTimeline& gpu = lines.gpus[rank];
    const Nanos tick = job.ranks[rank].tick_ns;
    sort_samples(evidence.timers[rank]);
    const std::vector<TimerPiece> pieces = split_at_steps(evidence.timers[rank], tick);
    for (std::size_t i = 1; i < pieces.size(); ++i) gpu.jumps.push_back({pieces[i].begin, pieces[i].step});
    if (!gpu.jumps.empty()) lines.jump = earlier(lines.jump, first_after_jump(layout, rank, gpu.jumps));
    if (std::ranges::none_of(seats, [](const Seat& seat) { return seat.visit->usable(); })) continue;
    if (job.imported) gpu.timer = TimerMap::identity(kImportedStampError);
    if (job.imported || pieces.empty()) continue;
    const RawTime origin = origins[job.ranks[rank].host];
    gpu.timer = fit_timer(
        main_piece(pieces, seats).samples, std::min(seats.front().visit->seen, origin + lines.span.begin),
        std::max(seats.back().visit->seen, origin + lines.span.end), margin_of(job, layout.segment().crowded), tick);
  }
  lines.jump = layout.team().reduce(lines.jump, earlier);
  for (const Index host : layout.shard().hosts())
    lines.clocks[host] =
        HostClock(evidence.clocks[host], origins[host] + lines.span.begin, origins[host] + lines.span.end);
  return lines;
}

void place_roughly(const Layout& layout, const std::vector<RawTime>& origins, const Evidence& evidence,
                   Timelines& lines) {
  const Job& job = layout.job();
  for (const Index rank : layout.shard().ranks()) {
    GpuTimeline& gpu = lines.gpus[rank];
    const RawTime origin = origins[job.ranks[rank].host];
    auto ahead = layout.look_ahead<Visit::kTimes | Visit::kWork | Visit::kStamps>(rank);
    for (const Seat& seat : layout.seats(rank)) {
      ahead.step();
      Visit& visit = *seat.visit;
      if (visit.kernel_end && (visit.flaw == Flaw::kUnstamped || visit.flaw == Flaw::kShifted)) {
        stamp_from_cupti(visit, gpu.timer);
        gpu.from_cupti = true;
      } else if (visit.kernel_end) {
        visit.kernel_end = {};
      }
      if (visit.usable() && !gpu.timer) visit.flaw = Flaw::kMisplaced;
      if (visit.usable()) place(visit, *gpu.timer, origin, job.imported);
    }
  }
  for (Wire& wire : layout.segment().wires) {
    wire.begin = to_nanos(as_real(wire.ready - origins[job.ranks[wire.from].host]));
    wire.end = to_nanos(as_real(wire.arrived - origins[job.ranks[wire.to].host]));
  }
  for (const Index rank : layout.shard().ranks()) {
    const Index host = job.ranks[rank].host;
    if (lines.gpus[rank].timer && (job.imported || !evidence.clocks[host].empty())) lines.hosts_present[host] = true;
  }
}

}  // namespace nccl_skew
