#include "timelines.h"

namespace nccl_skew {

namespace {

constexpr std::size_t kMostItems = 1 << 18;  // of each kind; the plugin's fastest marks for two minutes
constexpr std::size_t kMostPhases = 64;
constexpr std::size_t kLongestPhase = 64;
constexpr Nanos kLongestSample = 3600 * kSecond;
// The plugin reads the cgroup's count a little after the wait.
constexpr Nanos kThrottlingLag = 100 * kMillisecond;

Nanos overlap(RawTime begin, RawTime end, RawTime other_begin, RawTime other_end) {
  return std::clamp<Nanos>(std::min(end, other_end) - std::max(begin, other_begin), 0, kLongestSample);
}

Nanos sane(Nanos amount) { return std::clamp<Nanos>(amount, 0, kLongestSample); }

}  // namespace

void HostTime::add(const HostTime& more, int sign) {
  for (int part = 0; part < kParts; ++part) parts[part] = wrapping_add(parts[part], sign * more.parts[part]);
  for (const auto& [name, time] : more.phases) {
    if (phases.size() < kMostPhases || phases.contains(name) || name == trace::kGcPhase || name == trace::kLoaderPhase)
      phases[name] = wrapping_add(phases[name], sign * time);
  }
}

const std::string* HostTime::phase_over(Total time) const {
  const auto longest = std::ranges::max_element(phases, {}, [](const auto& phase) { return phase.second; });
  return longest != phases.end() && longest->second > time ? &longest->first : nullptr;
}

// Both lists stay in order, whatever a damaged trace holds.
void Timeline::take(const trace::Record& record) {
  if (const auto* mark = std::get_if<trace::Mark>(&record)) {
    if (marks_.empty() || mark->at >= marks_.back().at)
      marks_.push_back({mark->at, mark->step, mark->phase.substr(0, kLongestPhase), mark->cut});
  } else {
    watched_ = true;
    for (const trace::ThreadSample& sample : std::get<trace::ThreadActivity>(record).samples) {
      if (sample.begin < sample.end && (samples_.empty() || sample.begin >= samples_.back().end))
        samples_.push_back(sample);
    }
  }
  while (marks_.size() > kMostItems) marks_.pop_front();
  while (samples_.size() > kMostItems) samples_.pop_front();
}

void Timeline::forget_before(RawTime time) {
  while (marks_.size() > 1 && marks_[1].at < time) marks_.pop_front();
  while (!samples_.empty() && samples_.front().end < time) samples_.pop_front();
}

const trace::Mark* Timeline::mark_at(RawTime time) const {
  const auto after = std::ranges::upper_bound(marks_, time, {}, &trace::Mark::at);
  return after != marks_.begin() ? &after[-1] : nullptr;
}

void Timeline::for_each_mark(RawTime begin, RawTime end, auto each) const {
  auto mark = std::ranges::upper_bound(marks_, begin, {}, &trace::Mark::at);
  for (mark -= mark != marks_.begin() ? 1 : 0; mark != marks_.end() && mark->at < end; ++mark) {
    if (!mark->cut) each(*mark, overlap(mark->at, mark + 1 != marks_.end() ? mark[1].at : end, begin, end));
  }
}

std::int64_t Timeline::step_of(const std::string& phase, RawTime begin, RawTime end) const {
  std::pair<Nanos, std::int64_t> longest{0, -1};
  for_each_mark(begin, end, [&](const trace::Mark& mark, Nanos held) {
    if (mark.phase == phase) longest = std::max(longest, {held, mark.step});
  });
  return longest.second;
}

HostTime Timeline::during(RawTime begin, RawTime end) const {
  HostTime time;
  auto sample = std::ranges::upper_bound(samples_, begin, {}, &trace::ThreadSample::end);
  for (; sample != samples_.end() && sample->begin < end + kThrottlingLag; ++sample) {
    const auto add = [&](HostTime::Part part, Nanos amount, RawTime from) {
      time.parts[part] +=
          to_nanos(as_real(amount) * as_real(overlap(from, sample->end, begin, end)) / as_real(sample->end - from));
    };
    // A wait is counted once it is over, and may have begun in an earlier interval.
    const Nanos queued = sane(sample->queued_ns);
    add(HostTime::kQueued, queued, std::min(sample->begin, sample->end - queued));
    add(HostTime::kIo, sane(sample->io_ns), sample->begin);
    add(HostTime::kMajorFaults, sample->major_faults, sample->begin);
    add(HostTime::kMinorFaults, sample->minor_faults, sample->begin);
    time.parts[HostTime::kThrottled] += sane(sample->throttled_ns);
  }
  for_each_mark(begin, end, [&](const trace::Mark& mark, Nanos held) { time.phases[mark.phase] += held; });
  return time;
}

void Timelines::take(const Telemetry& item) {
  all_[item.process].take(item.record);

  if (std::holds_alternative<trace::Mark>(item.record))
    last_marks_[item.process] = *all_[item.process].mark_at({kMaxTime});
}

void Timelines::forget(const Layout& layout) {
  std::map<Index, RawTime> needed;
  for (const Index rank : layout.shard().ranks()) {
    const Index process = layout.job().ranks[rank].process;
    if (!all_.contains(process) || layout.calls_of(rank).empty()) continue;
    const RawTime last = launch_time(*layout.calls_of(rank).back().call);
    needed[process] = needed.contains(process) ? std::min(needed[process], last) : last;
  }
  for (const auto& [process, time] : needed) all_.at(process).forget_before(time);
}

}  // namespace nccl_skew
