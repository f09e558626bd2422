#include "clocks.h"

namespace nccl_skew {
namespace {

// Of several, the piece that holds most of the rank's calls.
const TimerPiece& main_piece(const std::vector<TimerPiece>& pieces, std::span<const CallRef> refs) {
  if (pieces.size() == 1) return pieces.front();
  std::vector<RawTime> times;
  for (const CallRef& ref : refs) {
    if (ref.call->usable()) times.push_back(ref.call->seen);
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
  std::vector<CallRef> refs = layout.calls_of(rank);
  std::ranges::stable_sort(refs, {}, [&](const CallRef& ref) { return layout.operations()[ref.operation].turn(); });
  std::ptrdiff_t first = -1;
  for (const CallRef& ref : refs) {
    const auto passed = std::ranges::count_if(jumps, [&](const TimerPiece& p) { return p.begin <= ref.call->seen; });
    if (first < 0) first = passed;
    if (passed > first) return layout.operations()[ref.operation].turn();
  }
  return std::nullopt;
}

std::optional<Turn> earlier(std::optional<Turn> a, const std::optional<Turn>& b) { return !a || (b && b < a) ? b : a; }

// A rank that NCCL never stamped has no timer, so its host's clock stands in.
void stamp_from_cupti(Call& call, std::optional<TimerMap>& timer) {
  if (!timer) timer = TimerMap::identity(0);
  const auto stamp = [&](RawTime time) { return GpuTime{wrapping_add(time.ns, timer->offset_at(time))}; };
  call.start = call.all_started = stamp(call.kernel_start);
  call.stop = call.finished_by = stamp(call.kernel_end);
  call.true_stop = true;
  call.flaw = Flaw::kNone;
}

void place(Call& call, const TimerMap& timer, RawTime origin, bool gpu_timers) {
  const double arrival = timer.raw_after(origin, call.start);
  const double leave = timer.raw_after(origin, call.stop);
  call.arrival = to_nanos(arrival);
  call.ready = to_nanos(timer.raw_after(origin, call.all_started));
  call.leave = to_nanos(leave);
  if (call.launched) call.launch = to_nanos(as_real(call.launched - origin));
  if (!gpu_timers) return;
  // Only some stops are timed, so the last one may follow `seen` by as long as channels differ.
  constexpr double kEarly = 50 * kMicrosecond;
  constexpr double kLate = 10 * kMillisecond;
  const RawTime earliest =
      (call.flags & trace::Operation::kGraph) != 0 ? call.enqueued : std::max(call.launched, call.called);
  if ((earliest && arrival < as_real(earliest - origin) - kEarly) || arrival > as_real(call.seen - origin) + kLate ||
      leave > as_real(call.seen - origin) + 600 * kSecond) {
    call.flaw = Flaw::kMisplaced;
  }
}

}  // namespace

OwnTimelines fit_timelines(const Layout& layout, const std::vector<RawTime>& origins, Evidence& evidence) {
  const Job& job = layout.job();
  OwnTimelines lines{.gpus = ByRank<GpuTimeline>(layout.shard()),
                     .span = span_of(layout),
                     .clocks = std::vector<HostClock>(job.hosts.size()),
                     .hosts_present = std::vector<bool>(job.hosts.size())};
  for (const Index rank : layout.shard().ranks()) {
    const std::vector<CallRef>& refs = layout.calls_of(rank);
    if (refs.empty()) continue;
    for (const CallRef* ref : {&refs.front(), &refs.back()}) ref->call->prefetch(Call::kTimes | Call::kStamps);
    prefetch(evidence.timers[rank]);
    GpuTimeline& gpu = lines.gpus[rank];
    const Nanos tick = job.ranks[rank].tick_ns;
    sort_samples(evidence.timers[rank]);
    const std::vector<TimerPiece> pieces = split_at_steps(evidence.timers[rank], tick);
    for (std::size_t i = 1; i < pieces.size(); ++i) gpu.jumps.push_back({pieces[i].begin, pieces[i].step});
    if (!gpu.jumps.empty()) lines.jump = earlier(lines.jump, first_after_jump(layout, rank, gpu.jumps));
    if (std::ranges::none_of(refs, [](const CallRef& ref) { return ref.call->usable(); })) continue;
    if (!layout.sees().gpu_timers) gpu.timer = TimerMap::identity(kProfilerStampError);
    if (!layout.sees().gpu_timers || pieces.empty()) continue;
    const RawTime origin = origins[job.ranks[rank].host];
    gpu.timer = fit_timer(
        main_piece(pieces, refs).samples, std::min(refs.front().call->seen, origin + lines.span.begin),
        std::max(refs.back().call->seen, origin + lines.span.end), margin_of(job, layout.segment().crowded), tick);
  }
  lines.jump = layout.workers().reduce(lines.jump, earlier);
  for (const Index host : layout.shard().hosts())
    lines.clocks[host] =
        HostClock(evidence.clocks[host], origins[host] + lines.span.begin, origins[host] + lines.span.end);
  return lines;
}

void place_roughly(const Layout& layout, const std::vector<RawTime>& origins, const Evidence& evidence,
                   OwnTimelines& lines) {
  const Job& job = layout.job();
  for (const Index rank : layout.shard().ranks()) {
    GpuTimeline& gpu = lines.gpus[rank];
    const RawTime origin = origins[job.ranks[rank].host];
    auto ahead = layout.look_ahead<Call::kTimes | Call::kWork | Call::kStamps>(rank);
    for (const CallRef& ref : layout.calls_of(rank)) {
      ahead.step();
      Call& call = *ref.call;
      if (call.kernel_end && (call.flaw == Flaw::kUnstamped || call.flaw == Flaw::kShifted)) {
        stamp_from_cupti(call, gpu.timer);
        gpu.from_cupti = true;
      } else if (call.kernel_end) {
        call.kernel_end = {};
      }
      if (call.usable() && !gpu.timer) call.flaw = Flaw::kMisplaced;
      if (call.usable()) place(call, *gpu.timer, origin, layout.sees().gpu_timers);
    }
  }
  for (Wire& wire : layout.segment().wires) {
    wire.begin = to_nanos(as_real(wire.ready - origins[job.ranks[wire.from].host]));
    wire.end = to_nanos(as_real(wire.arrived - origins[job.ranks[wire.to].host]));
  }
  for (const Index rank : layout.shard().ranks()) {
    const Index host = job.ranks[rank].host;
    if (lines.gpus[rank].timer && (!layout.sees().gpu_timers || !evidence.clocks[host].empty()))
      lines.hosts_present[host] = true;
  }
}

}  // namespace nccl_skew
