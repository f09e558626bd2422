#include "host.h"

#include <utility>

#include "nccl_skew/clock/system_clock.h"
#include "text/format.h"
#include "timesync/holdover/holdover.h"
#include "timesync/synce/synce.h"

namespace nccl_skew::timesync {

// A daemon that has started anew may have other settings.
void HostReader::find_daemons() {
  constexpr std::uint64_t kOften = 3;
  constexpr std::uint64_t kSeldom = 30;
  if (readings_ % kSeldom == 0)
    synce4l_settings_ = settings_of("synce4l", "smc_socket_path", environment("NCCL_SKEW_SYNCE4L"));
  if (readings_ % (on_ptp_ && !heard_ ? kOften : kSeldom) != 0) return;
  if (!heard_) ptp4l_ = clock::Ptp4lWatch();
  ptp4l_settings_ = settings_of("ptp4l", "uds_address", environment("NCCL_SKEW_PTP4L"));
  if (ptp4l_settings_) ptp4l_.sign_with(signer_for(*ptp4l_settings_));
}

// The one that the daemon steers. Nothing if that is a PHC that cannot be read.
std::optional<HostReader::Clock> HostReader::read_clock(const std::optional<clock::Claim>& ptp4l) {
  const bool is_phc = ptp4l ? ptp4l->status.source == trace::ClockSource::kPhc : phc_.has_value();
  if (ptp4l && is_phc && (!phc_ || phc_->first != ptp4l->phc_index || phc_->second.error() != 0))
    phc_.emplace(ptp4l->phc_index, clock::Phc(fmt::format("/dev/ptp{}", ptp4l->phc_index)));
  if (ptp4l && (ptp4l->measures || ptp4l->leads))
    utc_offset_ = ptp4l->ptp.ptp_timescale ? ptp4l->ptp.utc_offset * kSecond : 0;
  const auto sample = is_phc && phc_ ? phc_->second.read() : clock::sample_system_clock();
  if (!sample) return std::nullopt;
  const Nanos half = (sample->after - sample->before + 1) / 2;
  return Clock{sample->before + half, sample->value - (is_phc ? utc_offset_ : 0), half, is_phc};
}

// ptp4l counts a message before it checks it, and two announcements are enough for it to choose a source.
bool HostReader::refuses_announcements(const clock::Claim& claim) {
  constexpr std::uint64_t kMoreThanEnough = 3;
  constexpr std::size_t kReadingsUntilStale = 4;
  const std::optional<std::uint64_t> count = ptp4l_.count_announcements(claim.ptp.port_count);
  if (!count) return false;
  if (!announcements_.empty() && *count < announcements_.back()) announcements_.clear();  // it has started anew
  if (claim.measures || announcements_.empty()) announcements_.push_back(*count);
  if (announcements_.size() > kReadingsUntilStale) announcements_.pop_front();
  const bool has_chosen = std::ranges::any_of(
      claim.ptp.ports, [](const clock::PtpPort& port) { return port.state >= clock::PtpPort::kUncalibrated; });
  return !has_chosen && *count >= announcements_.front() + kMoreThanEnough;
}

// Gives the most that the clock can be from the grandmaster. A message takes no less than no time, so however uneven
// the path is, its error is at most its delay.
std::optional<Nanos> HostReader::take_ptp(const clock::Claim& claim, Reading& reading) {
  constexpr double kEachBoundaryClock = 1 * kMicrosecond;
  constexpr double kUnsteered = 300 * kMicrosecond;  // 100 ppm, until its offset is seen to be stale

  const clock::PtpFacts& facts = claim.ptp;
  const bool leads = claim.leads && (facts.grandmaster_class <= 7 ||
                                     (!policy_.grandmasters.empty() && policy_.allows(facts.grandmaster)));
  const bool steers = contains(facts.ports, clock::PtpPort::kFollower, &clock::PtpPort::state);
  reading.state = leads || (claim.measures && steers) ? "locked" : claim.measures ? "measuring" : "lost";
  if (ptp4l_settings_) {
    const std::string association = ptp4l_settings_->value("spp", claim.status.nic);
    reading.authentication = association.empty() || association.starts_with('-') ? "no" : "yes";
  }
  if (reading.authentication == "yes" && !leads && refuses_announcements(claim)) reading.authentication = "rejected";
  if (!reading.follows()) return std::nullopt;
  reading.source = facts.grandmaster;
  reading.clock_class = facts.grandmaster_class;
  reading.steps_removed = facts.steps_removed;
  reading.time_source = facts.time_source;
  reading.traceable = facts.traceable ? 1 : 0;
  if (leads) return 0;
  if (claim.status.path_delay_ns == 0) return std::nullopt;  // it has not measured its path yet
  reading.offset_ns = facts.offset;
  reading.path_delay_ns = claim.status.path_delay_ns;
  return to_nanos(std::abs(as_real(facts.offset)) + 2 * std::abs(as_real(claim.status.path_delay_ns)) +
                  kEachBoundaryClock * facts.steps_removed + (steers ? 0 : kUnsteered));
}

std::optional<Nanos> HostReader::take_ntp(const clock::Claim& claim, Reading& reading) const {
  reading.state = claim.measures ? "locked" : "lost";
  if (!claim.measures) return std::nullopt;
  reading.source = claim.status.grandmaster;
  reading.offset_ns = claim.status.offset_ns;
  reading.path_delay_ns = claim.status.path_delay_ns;
  if (const auto authenticated = chrony_.is_authenticated(claim))
    reading.authentication = *authenticated ? "yes" : "no";
  return claim.status.bound_ns;
}

void HostReader::take_frequency(const std::string& interface, Reading& reading) {
  const std::optional<Dpll> dpll = synce4l_settings_ || readings_ == 1 ? ask_dpll() : std::nullopt;
  reading.millicelsius = dpll && dpll->millicelsius ? dpll->millicelsius : temperature_of(interface);
  if (dpll) reading.dpll = dpll->state;
  if (synce4l_settings_) reading.quality_level = ask_quality_level(*synce4l_settings_);
  if (reading.quality_level.empty() && !best_level_.empty()) reading.quality_level = "FAILED";
  if (!reading.quality_level.empty() &&
      (best_level_.empty() || rank_of_level(reading.quality_level) < rank_of_level(best_level_)))
    best_level_ = reading.quality_level;
  reading.best_quality_level = best_level_;
}

// The system clock and the raw clock share a crystal, so the difference of their rates is the daemon's correction.
void HostReader::follow_oscillator(const Clock& clock, Reading& reading) {
  constexpr std::size_t kMostSamples = 6 * std::size_t{3600};
  constexpr std::uint64_t kBetweenForecasts = 60;
  const std::optional<Clock> last = std::exchange(last_clock_, clock);
  double correction = clock.is_phc && phc_ ? phc_->second.correction().value_or(kInfinity) : kInfinity;
  if (!clock.is_phc && last) correction = 1e9 * (1 - as_real(clock.time - last->time) / as_real(clock.raw - last->raw));
  if (std::isfinite(correction)) reading.correction_ppb = to_nanos(correction);
  if (std::isfinite(correction) && reading.state == "locked" && reading.offset_ns) {
    if (history_.size() == kMostSamples) history_.erase(history_.begin(), history_.begin() + kMostSamples / 6);
    history_.push_back(
        {.time = clock.raw.ns, .offset = *reading.offset_ns, .correction_ppb = static_cast<float>(correction)});
    if (readings_ % kBetweenForecasts == 0) holdover_ = forecast_holdover(history_, policy_.tolerance());
  }
  if (holdover_) reading.holdover_ns = std::max<Nanos>(holdover_->lasts - (clock.raw.ns - history_.back().time), 0);
}

Reading HostReader::read() {
  find_daemons();
  ++readings_;
  const std::optional<clock::Claim> ptp4l = ptp4l_.ask();
  const std::optional<clock::Claim> chrony = chrony_.ask();
  heard_ = ptp4l.has_value();
  on_ptp_ = on_ptp_ || heard_;
  const std::optional<Clock> clock = read_clock(ptp4l);
  const trace::ClockSample system = clock::sample_system_clock();
  Reading reading{.at_ns = clock ? clock->time.ns : system.value.ns,
                  .raw_ns = clock ? clock->raw.ns : system.before.ns,
                  .daemon = ptp4l                ? "ptp4l"
                            : chrony && !on_ptp_ ? "chronyd"
                                                 : "",
                  .state = "lost"};
  const std::optional<Nanos> error = ptp4l                ? take_ptp(*ptp4l, reading)
                                     : chrony && !on_ptp_ ? take_ntp(*chrony, reading)
                                                          : std::nullopt;
  // A reference clock of chronyd's may be this same PHC.
  if (ptp4l && error && clock && chrony && chrony->measures && !chrony->ntp_address.empty()) {
    reading.second_source = chrony->status.grandmaster;
    reading.second_offset_ns = (clock->time - reading.offset_ns.value_or(0) + (system.before - clock->raw)) -
                               (system.value - chrony->status.offset_ns);
    reading.second_error_ns = chrony->status.bound_ns - std::abs(chrony->status.offset_ns) + clock->error;
  }
  path_.fill_in(reading, policy_.tolerance());
  take_frequency(ptp4l ? ptp4l->status.nic : "", reading);
  if (clock) follow_oscillator(*clock, reading);

  const bool doubted = std::ranges::any_of(breaches_in(reading, policy_), [&](const TimeFinding& found) {
    return voids_the_time(found.kind) && reading.follows();
  });
  if (doubted) bounder_.forget();
  bound_ = !doubted && error && clock ? bounder_.follow(clock->raw, clock->time, *error + clock->error, reading.source)
                                      : bounder_.hold({reading.raw_ns.value_or(0)});
  if (bound_) reading.error_ns = to_nanos(as_real(bound_->error) + std::abs(as_real(reading.at() - bound_->time)));
  return reading;
}

}  // namespace nccl_skew::timesync
