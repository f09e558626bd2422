#include "assess.h"

#include <tuple>

#include "text/format.h"
#include "timesync/holdover/holdover.h"
#include "timesync/stability/stability.h"
#include "timesync/trust/trust.h"

namespace nccl_skew::timesync {
namespace {

using Samples = std::vector<Sample>;

std::optional<double> median_of(const Samples& samples, const auto& value) {
  std::vector<float> values;
  for (const Sample& sample : samples) {
    if (sample.counted && std::isfinite(value(sample))) values.push_back(value(sample));
  }
  return values.empty() ? std::nullopt : std::optional<double>(quantile(values, 0.5));
}

std::optional<OffsetSummary> summarise(const Samples& samples) {
  OffsetSummary summary;
  std::vector<double> magnitudes;
  double squares = 0;
  for (const Sample& sample : samples) {
    if (!sample.counted) continue;
    const double offset = as_real(sample.offset);
    if (magnitudes.empty() || std::abs(offset) > std::abs(as_real(summary.worst))) {
      summary.worst = sample.offset;
      summary.worst_at = sample.time;
    }
    magnitudes.push_back(std::abs(offset));
    summary.last = sample.offset;
    summary.last_error = {-sample.below, sample.above};
    summary.mean += offset;
    squares += sample.summary() ? as_real(sample.rms) * sample.rms : offset * offset;
    summary.magnitudes = summary.magnitudes || sample.summary();
  }
  if (magnitudes.empty()) return std::nullopt;
  summary.mean /= as_real(magnitudes.size());
  summary.rms = std::sqrt(squares / as_real(magnitudes.size()));
  summary.p99 = quantile(magnitudes, 0.99);
  return summary;
}

Judgement judge_offset(const Samples& samples, const ClockResult& clock, Nanos limit) {
  const auto reach = [](const Sample& sample) { return std::max(-sample.bounds().lower, sample.bounds().upper); };
  const Sample* surest = nullptr;
  const Sample* widest = nullptr;
  std::uint64_t counted = 0;
  std::uint64_t beyond = 0;
  for (const Sample& sample : samples) {
    if (!sample.counted) continue;
    ++counted;
    if (sample.bounds().clearance() > as_real(limit)) ++beyond;
    if (surest == nullptr || sample.bounds().clearance() > surest->bounds().clearance()) surest = &sample;
    if (widest == nullptr || reach(sample) > reach(*widest)) widest = &sample;
  }
  if (counted == 0) return {Verdict::kNotJudged, "There are no offsets to judge."};
  const std::string allowed = "±" + format_duration(limit);
  if (beyond > 0) {
    const bool exact = surest->below == 0 && surest->above == 0;
    const std::string size =
        surest->summary() ? format_duration(surest->offset) : format_offset(as_real(surest->offset));
    const std::string bounds = exact ? "" : " (" + format_span(surest->bounds().lower, surest->bounds().upper) + ")";
    return {Verdict::kExceeded,
            fmt::format("The offset reached {}{} at {}. It was beyond {} in {} of {}.", size, bounds,
                        describe_time(clock, surest->time), allowed, beyond, format_count(counted, "sample"))};
  }
  if (reach(*widest) <= as_real(limit))
    return {Verdict::kWithin, fmt::format("The offset stayed within ±{}.", format_duration(reach(*widest)))};
  const std::string known = std::isfinite(reach(*widest))
                                ? "only known to be within ±" + format_duration(reach(*widest))
                                : "not bounded on both sides";
  return {Verdict::kTooCoarse,
          fmt::format("The offset is {}, which is too coarse to judge against {}.", known, allowed)};
}

Judgement explain(const DriftVerdict& drift, const ClockResult& clock, double limit) {
  if (!drift.worst) return {Verdict::kNotJudged, "There are too few signed offsets to give a drift."};
  const std::string size = describe(*drift.worst);
  const std::string window = format_duration(drift.worst->window);
  if (drift.verdict == Verdict::kWithin)
    return {drift.verdict, fmt::format("In its worst {} the drift was {}.", window, size)};
  if (drift.verdict == Verdict::kExceeded) {
    return {drift.verdict, fmt::format("The drift was {} for {} from {}, beyond ±{:g} ppb.", size, window,
                                       describe_time(clock, drift.worst->begin), limit)};
  }
  return {drift.verdict, fmt::format("Over {} the drift was {}, which is too coarse to judge against ±{:g} ppb.",
                                     window, size, limit)};
}

void draw(const Samples& samples, ClockResult& clock) {
  const auto first = std::ranges::find_if(samples, [](const Sample& sample) { return sample.counted; });
  if (!is_judged(clock.basis) && !samples.empty())
    clock.plot_origin = (first != samples.end() ? *first : samples.front()).offset;
  const Nanos width = clock.duration / static_cast<Nanos>(kMaxPlotPoints - 1) + 1;
  for (const Sample& sample : samples) {
    const double value = as_real(wrapping_sub(sample.offset, clock.plot_origin));
    const PlotPoint point{sample.time, value, value, sample.counted};
    if (clock.plot.empty() || sample.time / width != clock.plot.back().time / width) clock.plot.push_back(point);
    PlotPoint& last = clock.plot.back();
    if (sample.counted && !last.counted) last = point;
    if (sample.counted != last.counted) continue;
    last.lowest = std::min(last.lowest, value);
    last.highest = std::max(last.highest, value);
  }
}

void count_from_start(Series& series) {
  Nanos start = series.samples.empty() ? series.end : series.samples.front().time;
  for (const Event& event : series.events) start = std::min(start, event.time);
  for (Sample& sample : series.samples) sample.time -= start;
  for (Event& event : series.events) event.time -= start;
  for (Nanos& cut : series.cuts) cut -= start;
  series.end -= start;
  if (series.result.started) series.result.started = series.result.started + start;
}

void add_notes(const Series& series, ClockResult& clock) {
  const auto locked = [](const Sample& sample) { return sample.lock != Lock::kUnlocked; };
  if (!series.samples.empty() && std::ranges::none_of(series.samples, locked))
    clock.notes.emplace_back("The daemon never locked, so these are the figures of a clock that it was not steering.");
  if (clock.offset && clock.offset->magnitudes) {
    clock.notes.emplace_back(
        "Summary lines give no sign, so drift, MTIE, TDEV and ADEV leave them out. For every sample, set ptp4l's "
        "summary_interval to its logSyncInterval, or run phc2sys without -u.");
  }
}

void add_holdover(const Series& series, Nanos limit, ClockResult& clock) {
  // Only linuxptp's logs and the watcher give the correction that would be held.
  if (clock.basis != Basis::kDaemon || clock.name.starts_with("chrony")) return;
  clock.holdover = forecast_holdover(series.samples, limit);
  for (const Event& event : series.events) {
    if (clock.holdover && event.kind == EventKind::kHoldover && event.open)
      clock.holdover->left = std::max<Nanos>(clock.holdover->lasts - event.duration, 0);
  }
}

}  // namespace

ClockResult assess(Series series, const Limits& limits) {
  const Nanos interval = typical_interval(series.samples);
  const Nanos start_up = find_episodes(series, interval);
  count_from_start(series);
  ClockResult clock = series.result;
  const Samples& samples = series.samples;
  clock.duration = series.end;
  clock.samples = samples.size();
  clock.interval = interval;
  clock.start_up = start_up;
  clock.offset = summarise(samples);
  clock.correction_ppb = median_of(samples, [](const Sample& sample) { return sample.correction_ppb; });
  clock.path_delay_ns = median_of(samples, [](const Sample& sample) { return sample.path_delay; });
  clock.resolution_ns = median_of(samples, [](const Sample& sample) { return (sample.below + sample.above) / 2; });
  if (clock.resolution_ns == 0) clock.resolution_ns.reset();

  const std::vector<Piece> pieces = pieces_of(series);
  clock.drift = fit_drift(pieces, !series.lower_bounds);
  if (interval > 0) {
    const double taken_out = !is_judged(clock.basis) && clock.drift ? clock.drift->ppb : 0;
    clock.stability = stability_of(resample(pieces, interval, taken_out), interval);
  }
  if (series.is_reference) {
    clock.stability.clear();
    clock.drift.reset();
    clock.offset_judgement.reason = clock.drift_judgement.reason = "The other hosts are measured against this one.";
  } else if (is_judged(clock.basis)) {
    const DriftVerdict drift = judge_drift(pieces, limits.drift_ppb);
    clock.worst_drift = drift.worst;
    clock.offset_judgement = judge_offset(samples, clock, limits.offset);
    clock.drift_judgement = explain(drift, clock, limits.drift_ppb);
    const auto holds = [](const Event& event) { return event.kind == EventKind::kHoldover && event.open; };
    if (clock.offset_judgement.verdict == Verdict::kWithin && std::ranges::any_of(series.events, holds)) {
      clock.offset_judgement.verdict = Verdict::kTooCoarse;
      clock.offset_judgement.reason += " But the clock then went into holdover, and its offset since is unknown.";
    }
  } else {
    clock.offset_judgement.reason = clock.drift_judgement.reason =
        clock.basis == Basis::kGpu ? "A GPU's timer runs free, so no limit applies."
                                   : "The raw clock runs free, so no limit applies.";
  }
  for (const std::string& doubt : find_doubts(series, limits.offset)) distrust(clock, doubt);
  add_holdover(series, limits.offset, clock);
  add_notes(series, clock);

  draw(samples, clock);
  clock.events = std::move(series.events);
  return clock;
}

ClockReport assess(Gathered gathered, const Limits& limits) {
  ClockReport report{
      std::move(gathered.subject),  limits,           std::move(gathered.devices),  {},
      std::move(gathered.warnings), gathered.skipped, std::move(gathered.findings), std::move(gathered.hops)};
  std::vector<bool> from_path;
  for (Series& series : gathered.series) {
    from_path.push_back(series.host_from_path);
    report.clocks.push_back(assess(std::move(series), limits));
  }
  distrust_across_daemons(report.clocks, from_path);
  const auto concern = [](const ClockResult& clock) {
    const bool eventful =
        std::ranges::any_of(clock.events, [](const Event& event) { return event.kind != EventKind::kSource; });
    const bool exceeded = clock.verdict() == Verdict::kExceeded;
    return std::tuple(exceeded, exceeded ? std::abs(as_real(clock.offset->worst)) : 0,
                      clock.verdict() == Verdict::kUntrusted, eventful, clock.verdict(),
                      -static_cast<int>(clock.basis));
  };
  std::ranges::stable_sort(report.clocks, std::greater(), concern);
  return report;
}

}  // namespace nccl_skew::timesync
