#include "evidence.h"

#include "text/format.h"

namespace nccl_skew::timesync {
namespace {

using Keep = ThinnedSamples::Keep;

constexpr Nanos kClockStretch = 50 * kMillisecond;
constexpr std::size_t kMostDevices = 64;
constexpr std::size_t kMostSources = 1000;

Sample bracketed(Nanos time, Nanos value, RawTime before, RawTime after, Nanos tick) {
  const Nanos width = to_nanos(std::abs(as_real(after - before)));
  const auto half = static_cast<float>(as_real(width) / 2);
  return {time + width / 2, wrapping_sub(value, (before + width / 2).ns), half, half + static_cast<float>(tick)};
}

// The raw clock's zero is the boot, so an offset from it tells nobody anything.
void compare_with_system(Piece system, Series& series) {
  if (system.size() < 2 || series.samples.empty()) return;
  const Sample& last = series.samples.back();
  const auto next =
      std::partition_point(system.begin() + 1, system.end() - 1, [&](const Sample& s) { return s.time < last.time; });
  const Sample& before = next[-1];
  const double share = as_real(last.time - before.time) / as_real(next->time - before.time);
  const Nanos rise = to_nanos(share * as_real(wrapping_sub(next->offset, before.offset)));
  series.result.ahead_of_system = wrapping_sub(last.offset, wrapping_add(before.offset, rise));
}

}  // namespace

void ThinnedSamples::add(const Sample& sample) {
  samples_.push_back(sample);
  if (samples_.size() >= 2 * room_) thin();
}

std::vector<Sample> ThinnedSamples::best_of_each_stretch(double slope) const {
  std::vector<Sample> kept;
  for (const Sample& sample : samples_) {
    if (kept.empty() || sample.time / stretch_ != kept.back().time / stretch_) kept.push_back(sample);
    Sample& best = kept.back();
    const bool higher = as_real(wrapping_sub(sample.offset, best.offset)) > slope * as_real(sample.time - best.time);
    const bool larger =
        std::pair(sample.lock, std::abs(as_real(sample.offset))) > std::pair(best.lock, std::abs(as_real(best.offset)));
    const bool narrower = sample.below < best.below;
    if ((keep_ == Keep::kNarrowest && narrower) || (keep_ == Keep::kHighest && higher) ||
        (keep_ == Keep::kLargest && larger))
      best = sample;
  }
  return kept;
}

void ThinnedSamples::thin() {
  std::ranges::stable_sort(samples_, {}, &Sample::time);
  for (;; stretch_ *= 2, outgrown_ = true) {
    std::vector<Sample> kept = best_of_each_stretch(0);
    if (kept.size() > room_) continue;
    if (keep_ == Keep::kHighest) {  // else the drift would choose, and not the delay
      std::vector<double> slopes;
      for (std::size_t i = 1; i < kept.size(); ++i)
        slopes.push_back(as_real(wrapping_sub(kept[i].offset, kept[i - 1].offset)) /
                         as_real(kept[i].time - kept[i - 1].time));
      kept = best_of_each_stretch(median(slopes));
    }
    samples_ = std::move(kept);
    return;
  }
}

void ThinnedSamples::move_to(Series& series) {
  thin();
  series.samples = std::move(samples_);
  if (outgrown_)
    series.result.notes.push_back(
        fmt::format("To fit in memory, the samples are thinned to one every {}.", format_duration(stretch_)));
}

HostEvidence::Reading& HostEvidence::reading_of(const std::string& device) {
  const std::string& path =
      readings_.size() < kMostDevices || readings_.contains(device) ? device : readings_.begin()->first;
  return readings_.try_emplace(path, Reading{{Keep::kEarliest, kClockStretch, room_}, {host_, path}}).first->second;
}

void HostEvidence::add(const trace::ClockSample& sample, const std::string& device) {
  const std::string path = sample.source == trace::ClockSource::kSystem ? "system" : device.empty() ? phc_ : device;
  reading_of(path).samples.add(bracketed(since_origin(sample.before), sample.value.ns, sample.before, sample.after, 0));
}

void HostEvidence::add(const trace::SyncStatus& status) {
  const bool phc = status.source == trace::ClockSource::kPhc;
  if (phc && !status.device.empty()) {
    // The first samples may come before the status that names their device.
    if (auto early = readings_.extract(""); early && !readings_.contains(status.device)) {
      early.key() = early.mapped().device.path = status.device;
      readings_.insert(std::move(early));
    }
    phc_ = status.device;
  }
  Device& device = reading_of(phc ? phc_ : "system").device;
  const bool claims = !status.daemon.empty();
  const auto known = [](auto value) { return value == decltype(value){} ? "" : std::string(name_of(value)); };
  device = {host_,         device.path,         phc ? status.nic : "",   phc ? status.method : "", {},
            status.daemon, known(status.state), known(status.timescale), status.grandmaster};
  device.problem = status.problem;
  if (status.bound_ns >= 0) device.claimed_bound = status.bound_ns;
  if (!claims || status.state == trace::SyncState::kUnknown) return;
  device.claimed_offset = status.offset_ns;

  const std::string name = status.daemon + " " + (phc ? device.path : "system clock");
  if (claims_.size() >= kMostDevices && !claims_.contains(name)) return;
  Claims& own = claims_.try_emplace(name, Claims{{Keep::kLargest, kSecond / 2, room_}}).first->second;
  Sample sample{since_origin(status.at), status.offset_ns};
  // chrony's bound is its offset and what it cannot know.
  if (status.bound_ns >= 0)
    sample.below = sample.above =
        static_cast<float>(std::max(as_real(status.bound_ns) - std::abs(as_real(status.offset_ns)), 0.0));
  if (status.path_delay_ns != 0) sample.path_delay = static_cast<float>(status.path_delay_ns);
  sample.lock = status.state == trace::SyncState::kLocked     ? Lock::kLocked
                : status.state == trace::SyncState::kHoldover ? Lock::kHoldover
                                                              : Lock::kUnlocked;
  if (sample.lock == Lock::kUnlocked && status.offset_ns == 0) sample.counted = false;  // it has measured nothing
  own.samples.add(sample);
  const bool news = own.sources.empty() || own.sources.back().detail != status.grandmaster;
  if (news && !status.grandmaster.empty() && own.sources.size() < kMostSources)
    own.sources.push_back({.kind = EventKind::kSource, .time = sample.time, .detail = status.grandmaster});
}

void HostEvidence::add(const trace::TimerSample& sample, const std::string& gpu, Nanos tick) {
  if (!sample.after || !sample.stamp) return;
  auto timer = std::ranges::find(timers_, gpu, &Timer::name);
  if (timer == timers_.end())
    timer = timers_.insert(
        timer, {gpu, {Keep::kNarrowest, kClockStretch, room_}, {Keep::kHighest, 2 * kClockStretch, room_}, tick});
  if (sample.tick_ns > 0) timer->tick = sample.tick_ns;
  if (sample.before) {
    timer->probed.add(
        bracketed(since_origin(sample.before), sample.stamp.ns, sample.before, sample.after, timer->tick));
  } else {
    timer->passive.add({since_origin(sample.after), wrapping_sub(sample.stamp.ns, sample.after.ns), 0,
                        std::numeric_limits<float>::infinity()});
  }
}

Series HostEvidence::named(std::string name, std::string reference, Basis basis) const {
  return {{host_, std::move(name), std::move(reference), basis, started_}};
}

void HostEvidence::move_to(Gathered& gathered) {
  for (auto& [name, claims] : claims_) {
    Series series = named(name, "its source", Basis::kDaemon);
    claims.samples.move_to(series);
    series.events = std::move(claims.sources);
    series.result.notes.emplace_back(
        "The offsets are the daemon's own readings, which cannot show an asymmetric path.");
    gathered.series.push_back(std::move(series));
  }
  const std::size_t first = gathered.series.size();
  std::optional<std::size_t> system;
  for (auto& [path, reading] : readings_) {
    if (path.empty()) reading.device.path = "PHC";
    if (!reading.samples.empty()) {
      Series series = named(path == "system" ? "system clock" : reading.device.path, "the raw clock", Basis::kCrystal);
      reading.samples.move_to(series);
      reading.device.bracket = to_nanos(2 * median(to_vector(series.samples, &Sample::below)));
      if (path == "system") system = gathered.series.size();
      gathered.series.push_back(std::move(series));
    }
    gathered.devices.push_back(std::move(reading.device));
  }
  for (Timer& timer : timers_) {
    Series series = named(timer.name, "the raw clock", Basis::kGpu);
    timer.probed.move_to(series);
    // A probe at the start alone says nothing of the run.
    const bool probed =
        series.samples.size() >= 3 && series.samples.back().time - series.samples.front().time > kSecond / 2;
    if (!probed && !timer.passive.empty()) {
      timer.passive.move_to(series);
      series.lower_bounds = true;
      series.result.notes.emplace_back(
          "Without the periodic probe each offset is a lower bound, from the promptest callback. The drift's error is "
          "statistical, and MTIE, TDEV and ADEV are mostly those callbacks' delays.");
    }
    if (timer.tick > 0) series.result.tick = timer.tick;
    gathered.series.push_back(std::move(series));
  }
  for (std::size_t i = first; system && i < gathered.series.size(); ++i) {
    if (i != *system) compare_with_system(gathered.series[*system].samples, gathered.series[i]);
  }
}

}  // namespace nccl_skew::timesync
