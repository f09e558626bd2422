// Puts a clock's stretches of log on one time axis, across rotated files, copies, restarts and reboots.
#include "collector.h"

namespace nccl_skew::timesync {
namespace {

using Stretch = LogCollector::Stretch;

// Keeps sums of times within 64 bits, whatever a log says.
constexpr Nanos kLongestHistory = Nanos{1} << 61;

struct History {
  Series series;
  const Stretch* latest = nullptr;
  Nanos shift = 0;  // from the latest stretch's times to the series'
};

// Whether their times count from the same moment, as far as their dates can tell.
bool same_boot(const Stretch& a, const Stretch& b) {
  constexpr double kSlack = 30 * kSecond;
  return a.epoch && b.epoch && std::abs(as_real(*a.epoch) - as_real(*b.epoch)) < kSlack;
}

bool other_process(const Stretch& a, const Stretch& b) { return !a.pid.empty() && !b.pid.empty() && a.pid != b.pid; }

void append(History& history, const Stretch& next) {
  Series& series = history.series;
  const Stretch* before = history.latest;
  bool restarts = before != nullptr && other_process(*before, next);
  if (before == nullptr) {
    history.shift = -next.first;
    if (next.epoch) series.result.started = {*next.epoch + next.first};
    series.result.vague_date = next.vague_date;
  } else {
    const bool dated = before->epoch && next.epoch;
    // syslog has a line twice, once with no pid, when a service prints it and logs it too.
    const bool apart = before->file != next.file || before->pid.empty() != next.pid.empty();
    const bool copy = apart && (dated ? same_boot(*before, next) : before->first == next.first);
    const bool goes_on = next.first >= before->last;
    const bool rebooted = dated && !same_boot(*before, next);
    if (!copy && (!goes_on || rebooted)) {
      const double pause = dated ? as_real(*next.epoch + next.first) - as_real(*before->epoch + before->last) : 0;
      history.shift = std::min(series.end + std::max(to_nanos(pause), kSecond), kLongestHistory) - next.first;
      restarts = restarts || !goes_on;
    }
  }
  const auto place = [&](Nanos time) {
    return std::clamp(wrapping_add(time, history.shift), -kLongestHistory, kLongestHistory);
  };
  if (restarts) series.events.push_back({EventKind::kRestart, place(next.first) - 1});
  for (Sample sample : next.samples) {
    sample.time = place(sample.time);
    series.samples.push_back(sample);
  }
  for (Event event : next.events) {
    event.time = place(event.time);
    series.events.push_back(std::move(event));
  }
  if (before == nullptr || place(next.last) >= series.end) history.latest = &next;
  series.end = std::max(series.end, place(next.last));
}

// The journal has each line twice when a daemon prints it and logs it too.
void drop_copies(Series& series) {
  const auto by_time = [](const auto& a, const auto& b) { return a.time < b.time; };
  auto& samples = series.samples;
  if (!std::ranges::is_sorted(samples, by_time)) std::ranges::stable_sort(samples, by_time);
  const auto same = [](const Sample& a, const Sample& b) { return a.time == b.time && a.offset == b.offset; };
  samples.erase(std::unique(samples.begin(), samples.end(), same), samples.end());
  auto& events = series.events;
  std::ranges::stable_sort(events, by_time);
  const auto alike = [](const Event& a, const Event& b) {
    return a.time == b.time && a.kind == b.kind && a.size == b.size && a.detail == b.detail;
  };
  events.erase(std::unique(events.begin(), events.end(), alike), events.end());
}

// chrony dates its lines to the second, and may write many in one.
void spread_within_seconds(std::vector<Sample>& samples) {
  for (std::size_t first = 0, next = 0; first < samples.size(); first = next) {
    while (next < samples.size() && samples[next].time == samples[first].time) ++next;
    const Nanos room = next < samples.size() ? std::min(kSecond, samples[next].time - samples[first].time) : kSecond;
    for (std::size_t i = first + 1; i < next; ++i)
      samples[i].time += room / static_cast<Nanos>(next - first) * static_cast<Nanos>(i - first);
  }
}

void describe(const LogCollector::Key& key, Series& series) {
  ClockResult& clock = series.result;
  clock.host = key.host;
  clock.name = key.clock.empty() ? key.program : key.program + " " + key.clock;
  clock.reference = key.program == "ptp4l" ? "its grandmaster" : "its source";
  series.shows_start = true;
  series.host_from_path = key.from_path;
  if (series.samples.empty() && key.program == "chronyd") {
    clock.notes.emplace_back(
        "chronyd's messages hold no offsets. With `log tracking` in chrony.conf it writes them to tracking.log.");
  } else if (series.samples.empty()) {
    clock.notes.emplace_back(
        "The log holds no offsets: the daemon followed no source, or its logging_level is below 6.");
  } else if (key.program == "ptp4l") {
    clock.notes.emplace_back("The offsets are ptp4l's own readings, which cannot show an asymmetric path.");
  }
}

}  // namespace

std::vector<Series> join_stretches(const LogCollector::Key& key, std::vector<Stretch> stretches) {
  std::erase_if(stretches, [](const Stretch& s) { return s.samples.empty() && s.events.empty(); });
  const bool dated = std::ranges::all_of(stretches, [](const Stretch& s) { return s.epoch.has_value(); });
  std::ranges::stable_sort(stretches, [&](const Stretch& a, const Stretch& b) {
    return dated ? *a.epoch + a.first < *b.epoch + b.first : std::pair(-a.age, a.file) < std::pair(-b.age, b.file);
  });
  constexpr std::size_t kSideBySide = 64;
  std::vector<History> histories;
  for (Stretch& next : stretches) {
    auto home = std::ranges::find_if(histories,
                                     [&](const History& h) { return !next.pid.empty() && h.latest->pid == next.pid; });
    if (home == histories.end()) {
      home = std::ranges::find_if(histories, [&](const History& h) {
        const Stretch& before = *h.latest;
        return !other_process(before, next) || next.first >= before.last || (dated && !same_boot(before, next));
      });
    }
    if (home == histories.end()) home = histories.size() < kSideBySide ? histories.emplace(home) : home - 1;
    append(*home, next);
    next.samples = {};
  }
  std::vector<Series> joined;
  for (History& history : histories) {
    Series& series = joined.emplace_back(std::move(history.series));
    drop_copies(series);
    if (key.program == "chronyd") spread_within_seconds(series.samples);
    describe(key, series);
    if (histories.size() > 1) series.result.name += " (pid " + history.latest->pid + ")";
  }
  return joined;
}

}  // namespace nccl_skew::timesync
