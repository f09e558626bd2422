#include "trust.h"

#include <map>

#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew::timesync {
namespace {

constexpr const char* kFollowsItself =
    "The host found no master and is its own grandmaster, so nothing ties its time to any other.";

bool is_run_by(const ClockResult& clock, std::string_view daemon) { return clock.name.starts_with(daemon); }

bool ends_in(const std::vector<Event>& events, EventKind kind) {
  return std::ranges::any_of(events, [&](const Event& event) { return event.kind == kind && event.open; });
}

// PTP takes both directions to be equally long. If their mean changes, it may all be in one, and the clock then moves
// by as much while its offsets stay small. Medians of a few samples leave out the noise.
void doubt_path(const Series& series, Nanos limit, std::vector<std::string>& doubts) {
  constexpr std::size_t kWindow = 9;
  std::optional<double> impossible;
  Interval widest{0, 0};
  Interval range{kInfinity, -kInfinity};
  std::vector<double> window;
  const auto close_window = [&] {
    const double delay = median(window);
    window.clear();
    if (delay < 0 || delay > threshold::kLongestPath) impossible = delay;
    range = range.with(delay);
    if (range.upper - range.lower > widest.upper - widest.lower) widest = range;
  };
  auto event = series.events.begin();
  for (const Sample& sample : series.samples) {
    for (; event != series.events.end() && event->time < sample.time; ++event) {
      if (event->kind != EventKind::kSource && event->kind != EventKind::kRestart) continue;
      window.clear();
      range = {kInfinity, -kInfinity};
    }
    if (sample.counted && sample.lock == Lock::kLocked && !std::isnan(sample.path_delay))
      window.push_back(sample.path_delay);
    if (window.size() == kWindow) close_window();
  }
  if (2 * window.size() > kWindow) close_window();
  if (impossible) {
    doubts.push_back(fmt::format("A path delay of {} is impossible, so the stamps that the offsets rest on are wrong.",
                                 format_duration(*impossible)));
  } else if (widest.upper - widest.lower > as_real(limit)) {
    doubts.push_back(fmt::format("The path delay moved by {}, between {} and {}, so the clock may be off by as much.",
                                 format_duration(widest.upper - widest.lower), format_duration(widest.lower),
                                 format_duration(widest.upper)));
  }
}

// Once is a person setting the time, or a start.
void doubt_steering(const Series& series, std::vector<std::string>& doubts) {
  std::uint64_t times = 0;
  Nanos last = 0;
  for (const Event& event : series.events) {
    if (!event.foreign || (times > 0 && event.time - last < 2 * kSecond)) continue;
    ++times;
    last = event.time;
  }
  if (times >= 2) {
    doubts.push_back(
        fmt::format("The clock jumped or changed its rate {} times, and not by this daemon: another program is "
                    "steering it too. Stop one of them.",
                    times));
  }
}

bool steers_system_clock(const ClockResult& clock) {
  const bool steers = !ends_in(clock.events, EventKind::kUnlocked) && clock.offset;
  return steers &&
         (is_run_by(clock, "chronyd") || (is_run_by(clock, "phc2sys") && contains(clock.name, "CLOCK_REALTIME")));
}

// chronyd has a series for each of its logs, and dates with no zone cannot be set against those with one.
bool compete(const ClockResult& a, const ClockResult& b) {
  if (&a == &b || !steers_system_clock(a) || !steers_system_clock(b) || !a.started || !b.started ||
      a.vague_date != b.vague_date || (is_run_by(a, "chronyd") && is_run_by(b, "chronyd")))
    return false;
  return std::min(a.started + a.duration, b.started + b.duration) - std::max(a.started, b.started) >
         threshold::kHandOver;
}

void distrust_together(const std::vector<ClockResult*>& clocks) {
  const auto run_by = [&](std::string_view daemon) {
    std::vector<ClockResult*> found;
    std::ranges::copy_if(clocks, std::back_inserter(found),
                         [&](const ClockResult* c) { return is_run_by(*c, daemon); });
    return found;
  };
  // A grandmaster whose PHC follows a receiver is meant to lead.
  const bool has_receiver =
      std::ranges::any_of(run_by("ts2phc"), [](const ClockResult* c) { return c->offset.has_value(); });
  const std::vector<ClockResult*> ptp4l = run_by("ptp4l");
  for (ClockResult* clock : ptp4l) {
    if (!has_receiver && ends_in(clock->events, EventKind::kOwnGrandmaster)) distrust(*clock, kFollowsItself);
  }
  const auto untrusted = [](const ClockResult* c) { return c->offset_judgement.verdict == Verdict::kUntrusted; };
  const bool bad_source = !ptp4l.empty() && std::ranges::all_of(ptp4l, untrusted);
  for (ClockResult* clock : clocks) {
    if (bad_source && is_run_by(*clock, "phc2sys") && clock->offset)
      distrust(*clock, "It copies the time of this host's ptp4l, which cannot be trusted.");
    const auto rival = std::ranges::find_if(clocks, [&](const ClockResult* other) { return compete(*clock, *other); });
    if (rival != clocks.end())
      distrust(*clock,
               fmt::format("Another program is steering the system clock at the same time: {}. Stop one of them.",
                           (*rival)->name));
  }
}

}  // namespace

std::vector<std::string> find_doubts(const Series& series, Nanos limit) {
  std::vector<std::string> doubts;
  if (series.result.basis != Basis::kDaemon) return doubts;
  if (ends_in(series.events, EventKind::kWaiting))
    doubts.emplace_back("phc2sys never reached ptp4l, or ptp4l never found a master, so nothing steers the clock.");
  const auto unlocked = [](const Sample& sample) { return sample.lock == Lock::kUnlocked; };
  if (!series.samples.empty() && std::ranges::all_of(series.samples, unlocked))
    doubts.emplace_back("The daemon never locked to a source.");
  const auto source = std::ranges::find(series.events.rbegin(), series.events.rend(), EventKind::kSource, &Event::kind);
  if (source != series.events.rend() && source->detail.ends_with("127.127.1.1"))
    doubts.emplace_back("chronyd has no source but this host's own clock.");
  if (is_run_by(series.result, "ptp4l")) doubt_path(series, limit, doubts);
  doubt_steering(series, doubts);
  for (const Event& event : series.events) {
    if (event.kind == EventKind::kServoLimit && event.open)
      doubts.push_back(
          fmt::format("The servo is stuck at its limit of {}, so it cannot correct the clock.", event.detail));
  }
  return doubts;
}

void distrust(ClockResult& clock, const std::string& doubt) {
  Judgement& judgement = clock.offset_judgement;
  judgement.reason = judgement.verdict == Verdict::kNotJudged ? doubt : judgement.reason + " " + doubt;
  judgement.verdict = std::max(judgement.verdict, Verdict::kUntrusted);
}

// Each daemon may have its own file. Those of one folder are taken as one host's, unless it has several of a daemon.
void distrust_across_daemons(std::vector<ClockResult>& clocks, const std::vector<bool>& from_path) {
  const auto folder_of = [](const ClockResult& clock) { return clock.host.substr(0, clock.host.rfind('/') + 1); };
  std::map<std::pair<std::string, std::string>, std::string> files;  // by folder and daemon
  std::map<std::string, bool> mixed;
  for (std::size_t i = 0; i < clocks.size(); ++i) {
    const ClockResult& clock = clocks[i];
    if (!from_path[i]) continue;
    const auto first =
        files.try_emplace({folder_of(clock), clock.name.substr(0, clock.name.find(' '))}, clock.host).first;
    if (first->second != clock.host) mixed[folder_of(clock)] = true;
  }
  std::map<std::pair<bool, std::string>, std::vector<ClockResult*>> hosts;
  for (std::size_t i = 0; i < clocks.size(); ++i) {
    const bool by_folder = from_path[i] && !mixed[folder_of(clocks[i])];
    if (clocks[i].basis == Basis::kDaemon)
      hosts[{by_folder, by_folder ? folder_of(clocks[i]) : clocks[i].host}].push_back(&clocks[i]);
  }
  for (const auto& [host, own] : hosts) distrust_together(own);
}

}  // namespace nccl_skew::timesync
