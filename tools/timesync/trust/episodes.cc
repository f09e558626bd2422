#include "episodes.h"

#include <utility>

#include "model/report/thresholds.h"

namespace nccl_skew::timesync {
namespace {

using Samples = std::vector<Sample>;

double magnitude(const Sample& sample) { return std::abs(as_real(sample.offset)); }
double rise_after(const Samples& samples, std::size_t i) {
  return as_real(wrapping_sub(samples[i + 1].offset, samples[i].offset));
}
double time_after(const Samples& samples, std::size_t i) { return as_real(samples[i + 1].time - samples[i].time); }

Samples::iterator first_after(Samples& samples, Nanos time) {
  return std::ranges::partition_point(samples, [&](const Sample& sample) { return sample.time <= time; });
}

// A servo rings for a while after it locks. That ends when five offsets in a row are like those of the later run.
std::size_t settling_samples(std::span<const Sample> locked) {
  const Nanos latest = locked.front().time + std::min(kLongestSettling, (locked.back().time - locked.front().time) / 2);
  std::vector<double> later;
  for (const Sample& sample : locked) {
    if (sample.time >= latest) later.push_back(magnitude(sample));
  }
  const std::size_t limit = locked.size() - later.size();
  const double level = threshold::kCalmLevel * quantile(later, 0.95);
  std::size_t settled = 0;
  for (std::size_t i = 0; i < limit && i < settled + threshold::kCalmSamples; ++i) {
    if (magnitude(locked[i]) > level) settled = i + 1;
  }
  return settled;
}

// `life` is one run of the daemon. Returns how many of its samples belong to its start-up.
std::size_t start_up_samples(std::span<const Sample> life, bool start_seen, bool ever_locks) {
  const auto lock = std::ranges::find(life, Lock::kLocked, &Sample::lock);
  if (lock == life.end())
    return ever_locks && !life.empty() && life.back().time - life.front().time < kLongestSettling ? life.size() : 0;
  if (lock == life.begin() && !start_seen) return 0;
  return static_cast<std::size_t>(lock - life.begin()) + settling_samples({lock, life.end()});
}

Nanos leave_out_start_ups(Series& series) {
  Samples& samples = series.samples;
  const bool ever_locks = contains(samples, Lock::kLocked, &Sample::lock);
  Nanos first = 0;
  auto begin = samples.begin();
  bool start_seen = false;
  const auto end_life = [&](Samples::iterator end) {
    const std::span life(begin, end);
    const std::size_t count = start_up_samples(life, start_seen, ever_locks);
    for (Sample& sample : life.first(count)) sample.counted = false;
    if (begin == samples.begin() && count > 0) first = life[std::min(count, life.size() - 1)].time - life.front().time;
    begin = end;
    start_seen = true;
  };
  for (const Event& event : series.events) {
    if (event.kind == EventKind::kRestart) end_life(first_after(samples, event.time));
  }
  end_life(samples.end());
  return first;
}

// A stated loss of the source becomes a holdover from the last sample to the next, unless samples went on.
std::vector<Event> close_holdovers(Series& series, Nanos interval) {
  std::vector<Event> events;
  Nanos covered = kMinTime;
  for (std::size_t i = 0; i < series.events.size(); ++i) {
    Event event = series.events[i];
    if (event.kind == EventKind::kHoldover) {
      if (event.time < covered) continue;
      const auto next = first_after(series.samples, event.time);
      const bool follows_sample = next != series.samples.begin();
      if (!follows_sample && !series.samples.empty()) continue;  // it had no time to hold yet
      if (follows_sample) event.time = next[-1].time;
      event.open = next == series.samples.end();
      covered = event.open ? kMaxTime : next->time;
      // A log of messages alone says when a source is found again.
      for (std::size_t j = i + 1; series.samples.empty() && event.open && j < series.events.size(); ++j) {
        event.open = series.events[j].kind != EventKind::kSource;
        if (!event.open) covered = series.events[j].time;
      }
      event.duration = (event.open ? series.end : covered) - event.time;
      if (next != series.samples.end() && !next->summary()) event.size = next->offset;
      if (!event.open && event.duration <= 2 * interval) continue;
    }
    events.push_back(std::move(event));
  }
  return events;
}

// A daemon says these again and again until it has a source. Before its first, they are only its start-up.
void close_sourceless(const Series& series, std::vector<Event>& events) {
  const auto sourceless = [](const Event& e) {
    return e.kind == EventKind::kOwnGrandmaster || e.kind == EventKind::kWaiting;
  };
  std::vector<Event> kept;
  Nanos covered = kMinTime;
  for (auto event = events.begin(); event != events.end(); ++event) {
    if (!sourceless(*event)) kept.push_back(*event);
    if (!sourceless(*event) || event->time < covered) continue;
    const auto sample = std::ranges::upper_bound(series.samples, event->time, {}, &Sample::time);
    const Nanos sampled = sample != series.samples.end() ? sample->time : kMaxTime;
    const auto next = std::find_if(event, events.end(),
                                   [&](const Event& e) { return e.kind == EventKind::kSource || e.time >= sampled; });
    covered = next != events.end() ? std::min(next->time, sampled) : sampled;
    const bool open = covered == kMaxTime;
    if (open || (sample != series.samples.begin() && event->kind == EventKind::kOwnGrandmaster))
      kept.push_back({event->kind, event->time, (open ? series.end : covered) - event->time, {}, open});
  }
  events = std::move(kept);
}

// A servo's output is never the same twice unless it is clipped. That value then says nothing of the crystal.
void add_servo_limits(Series& series, std::vector<Event>& events) {
  Samples& samples = series.samples;
  for (std::size_t first = 0, next = 0; first < samples.size(); first = next) {
    const float value = samples[first].correction_ppb;
    const auto pinned = [&](const Sample& s) {
      return s.correction_ppb == value && s.lock == Lock::kLocked && magnitude(s) > threshold::kPinnedOffset;
    };
    for (next = first + 1; next < samples.size() && pinned(samples[first]) && pinned(samples[next]);) ++next;
    if (next - first < threshold::kPinnedSamples || std::abs(value) < threshold::kLowestServoLimit) continue;
    for (std::size_t i = first; i < next; ++i) samples[i].correction_ppb = kUnknown;
    if (samples[next - 1].counted) {
      events.push_back({EventKind::kServoLimit,
                        samples[first].time,
                        samples[next - 1].time - samples[first].time,
                        {},
                        next == samples.size(),
                        format_ppb(value) + " ppb"});
    }
  }
}

void add_states(const Series& series, std::vector<Event>& events) {
  const Samples& samples = series.samples;
  for (std::size_t first = 0, next = 0; first < samples.size(); first = next) {
    while (next < samples.size() && samples[next].lock == samples[first].lock) ++next;
    if (samples[first].lock == Lock::kLocked || !samples[first].counted) continue;
    const bool holds = samples[first].lock == Lock::kHoldover;
    Event event{holds ? EventKind::kHoldover : EventKind::kUnlocked, samples[first].time};
    event.open = next == samples.size();
    event.duration = (event.open ? series.end : samples[next].time) - event.time;
    if (holds && !event.open) event.size = samples[next].offset;
    events.push_back(event);
  }
}

// chrony changes its polling interval, so a gap has to stand out from its neighbours too.
void add_gaps(const Samples& samples, Nanos interval, std::vector<Event>& events) {
  std::vector<Nanos> holdovers;
  for (const Event& event : events) {
    if (event.kind == EventKind::kHoldover) holdovers.push_back(event.time);
  }
  std::ranges::sort(holdovers);
  for (std::size_t i = 0; i + 1 < samples.size(); ++i) {
    const double usual = std::max({as_real(interval), i > 0 ? time_after(samples, i - 1) : 0,
                                   i + 2 < samples.size() ? time_after(samples, i + 1) : 0});
    if (time_after(samples, i) <= std::max(threshold::kGapIntervals * usual, as_real(kSecond)) ||
        std::binary_search(holdovers.begin(), holdovers.end(), samples[i].time))
      continue;
    events.push_back({EventKind::kGap, samples[i].time, samples[i + 1].time - samples[i].time});
  }
}

// Against a running clock, one that stands still loses a second every second.
void add_stalls(Samples& samples, std::vector<Event>& events) {
  const auto stands = [&](std::size_t i) {
    return i + 1 < samples.size() &&
           std::abs(rise_after(samples, i) + time_after(samples, i)) < 0.01 * time_after(samples, i);
  };
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const std::size_t first = i;
    while (stands(i)) samples[i++].counted = false;
    if (i == first) continue;
    samples[i].counted = false;
    events.push_back(
        {EventKind::kStall, samples[first].time, samples[i].time - samples[first].time, {}, i + 1 == samples.size()});
  }
}

// A step is a rise far beyond what the slopes around it predict. One wild sample is none, since the fall after it is
// among those slopes, and nor is the start of a slew.
void add_steps(const Samples& samples, std::vector<Event>& events) {
  constexpr std::size_t kNeighbours = 3;
  std::vector<double> slopes;
  for (std::size_t i = 0; i + 1 < samples.size(); ++i) {
    if (!samples[i].counted || !samples[i + 1].counted) continue;
    slopes.clear();
    for (std::size_t j = i - std::min(i, kNeighbours); j <= i + kNeighbours && j + 1 < samples.size(); ++j) {
      if (j != i && time_after(samples, j) > 0) slopes.push_back(rise_after(samples, j) / time_after(samples, j));
    }
    if (slopes.size() < 2) continue;
    const double slope = quantile(slopes, 0.5);
    const auto [least, most] = std::ranges::minmax_element(slopes);
    const double jump = rise_after(samples, i) - slope * time_after(samples, i);
    const double noise = samples[i].below + samples[i + 1].below + as_real(kMicrosecond);
    if (std::abs(jump) >
        noise + (threshold::kStepSpreads * (*most - *least) + threshold::kFreeSlope) * time_after(samples, i))
      events.push_back({EventKind::kStep, samples[i].time, 0, to_nanos(jump)});
  }
}

void sort_by_time(std::vector<Event>& events) { std::ranges::stable_sort(events, {}, &Event::time); }

// The first start and the first source are no news, and nor is a source that is named again.
void drop_repeats(const Series& series, std::vector<Event>& events) {
  const Nanos first = series.samples.empty() ? (events.empty() ? 0 : events.front().time) : series.samples.front().time;
  std::string source;
  Nanos restarted = first;
  std::erase_if(events, [&](const Event& event) {
    if (event.kind == EventKind::kSource) return std::exchange(source, event.detail) == event.detail;
    if (event.kind != EventKind::kRestart) return false;
    return event.time <= first || event.time - std::exchange(restarted, event.time) < kSecond;
  });
}

}  // namespace

Nanos find_episodes(Series& series, Nanos interval) {
  sort_by_time(series.events);
  if (!series.samples.empty()) series.end = std::max(series.end, series.samples.back().time);
  if (!series.events.empty()) series.end = std::max(series.end, series.events.back().time);
  const Nanos start_up = series.shows_start ? leave_out_start_ups(series) : 0;
  std::vector<Event> events = close_holdovers(series, interval);
  close_sourceless(series, events);
  add_states(series, events);
  if (!contains(series.result.name, "chronyd")) add_servo_limits(series, events);
  const Basis basis = series.result.basis;
  if (basis == Basis::kDaemon) add_gaps(series.samples, interval, events);
  if (!is_judged(basis) && !series.lower_bounds) {
    add_stalls(series.samples, events);
    add_steps(series.samples, events);
  }
  // In holdover a daemon only repeats what it last measured.
  for (Sample& sample : series.samples) sample.counted = sample.counted && sample.lock != Lock::kHoldover;
  sort_by_time(events);
  drop_repeats(series, events);
  series.events = std::move(events);
  return start_up;
}

std::vector<Piece> pieces_of(const Series& series) {
  std::vector<Piece> pieces;
  auto event = series.events.begin();
  auto cut = series.cuts.begin();
  bool joins = false;
  for (const Sample& sample : series.samples) {
    for (; cut != series.cuts.end() && *cut < sample.time; ++cut) joins = false;
    for (; event != series.events.end() && event->time < sample.time; ++event)
      joins = joins && event->kind == EventKind::kSource;
    const bool usable = sample.counted && !sample.summary();
    if (usable && joins) pieces.back() = {pieces.back().data(), &sample + 1};
    if (usable && !joins) pieces.emplace_back(&sample, 1);
    joins = usable;
  }
  return pieces;
}

}  // namespace nccl_skew::timesync
