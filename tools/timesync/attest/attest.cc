#include "attest.h"

#include <utility>

#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew::timesync {

bool Attestor::observe(const std::string& name, const Reading& reading) {
  constexpr std::size_t kMostKept = 100;
  Host& host = hosts_[name];
  host.last = reading;
  host.readings = std::min(host.readings + 1, 1 << 20);
  host.has_followed = host.has_followed || reading.follows();
  if (reading.second_offset_ns && host.compared.size() < kMostKept) host.compared.insert(reading.source);
  for (const auto& [key, known] : {std::pair("grandmasters", !reading.source.empty()),
                                   {"max_clock_class", reading.clock_class.has_value()},
                                   {"max_steps_removed", reading.steps_removed.has_value()},
                                   {"max_path_delay", reading.path_delay_ns.has_value()},
                                   {"max_offset", reading.offset_ns.has_value()},
                                   {"authenticated", !reading.authentication.empty()},
                                   {"min_quality_level", !reading.quality_level.empty()}}) {
    if (known) checked_.insert(key);
  }
  bool changed = false;
  for (Run& run : host.runs) run.clear = std::min(run.clear + 1, 1 << 20);
  for (TimeFinding& found : breaches_in(reading, policy_)) {
    Run& run = host.runs.at(static_cast<std::size_t>(found.kind));
    if (std::exchange(run.clear, 0) > 1 && !run.begun) run.breached = 0;
    found.host = name;
    found.begin = run.breached == 0 ? reading.at() : run.finding.begin;
    found.end = reading.at();
    const bool lesser = run.breached > 0 && std::abs(as_real(found.size)) < std::abs(as_real(run.finding.size));
    lesser ? void(run.finding.end = found.end) : void(run.finding = found);
    const int needed = found.kind == Breach::kRogueGrandmaster || found.kind == Breach::kUnauthenticated ? 1
                       : found.kind == Breach::kLostSource && !host.has_followed ? threshold::kReadingsToStart
                                                                                 : threshold::kReadingsToBegin;
    run.breached = std::min(run.breached + 1, 1 << 20);
    if (run.breached >= needed) changed = !std::exchange(run.begun, true) || changed;
  }
  for (Run& run : host.runs) {
    if (!run.begun || run.clear < threshold::kReadingsToEnd) continue;
    host.ended.emplace_back(std::exchange(run, {}).finding).open = false;
    if (host.ended.size() > kMostKept) host.ended.pop_front();
    changed = true;
  }
  return changed;
}

// One host cannot tell who is wrong when its two sources disagree.
void Attestor::compare_hosts(TimeFinding& finding) const {
  const auto is_alike = [&](const TimeFinding& other) {
    return other.kind == finding.kind && other.source == finding.source && (other.size > 0) == (finding.size > 0) &&
           other.begin <= finding.end && other.end >= finding.begin;
  };
  std::size_t peers = 0;
  std::size_t alike = 0;
  std::size_t elsewhere = 0;
  for (const auto& [name, host] : hosts_) {
    if (!host.compared.contains(finding.source)) {
      elsewhere += host.last.follows() && host.last.source != finding.source ? 1 : 0;
      continue;
    }
    ++peers;
    const bool leans = finding.open && as_real(host.last.second_offset_ns.value_or(0)) / as_real(finding.size) > 0.5;
    const Run& run = host.runs.at(static_cast<std::size_t>(finding.kind));
    alike += leans || (run.begun && is_alike(run.finding)) || std::ranges::any_of(host.ended, is_alike) ? 1 : 0;
  }
  if (2 * alike <= peers) {
    finding.kind = Breach::kDelayAttack;
    finding.summary += " Most hosts of that grandmaster agree with their second source, so suspect this one's path.";
  } else if (elsewhere > peers && policy_.grandmasters.empty()) {
    finding.kind = Breach::kRogueGrandmaster;
    finding.summary += " Most hosts follow another grandmaster.";
  } else if (alike > 1) {
    finding.summary += fmt::format(
        " So it is on {} of its {} hosts: that grandmaster has walked away, unless their second source has.", alike,
        peers);
  } else {
    finding.summary += " One of the two is wrong, and no other host tells which.";
  }
}

std::vector<TimeFinding> Attestor::findings(bool finished, const std::string* only) const {
  std::vector<TimeFinding> found;
  for (auto at = only != nullptr ? hosts_.find(*only) : hosts_.begin(); at != hosts_.end(); ++at) {
    const Host& host = at->second;
    append(found, host.ended);
    for (const Run& run : host.runs) {
      if (run.begun || (finished && run.breached == host.readings)) found.push_back(run.finding);
    }
    if (only != nullptr) break;
  }
  // A grandmaster that is not allowed is reason enough for the disagreement.
  std::erase_if(found, [&](const TimeFinding& one) {
    return one.kind == Breach::kSpoofedReference && !policy_.allows(one.source);
  });
  for (TimeFinding& finding : found) {
    if (finding.kind == Breach::kSpoofedReference) compare_hosts(finding);
  }
  std::ranges::stable_sort(found, {}, &TimeFinding::kind);
  return found;
}

std::vector<std::string> Attestor::unchecked() const {
  std::vector<std::string> keys;
  for (const auto& [key, set] : {std::pair("grandmasters", !policy_.grandmasters.empty()),
                                 {"max_clock_class", policy_.max_clock_class.has_value()},
                                 {"max_steps_removed", policy_.max_steps_removed.has_value()},
                                 {"max_path_delay", policy_.max_path_delay.has_value()},
                                 {"max_offset", policy_.max_offset.has_value()},
                                 {"authenticated", policy_.authenticated},
                                 {"min_quality_level", !policy_.min_quality_level.empty()}}) {
    if (set && !checked_.contains(key)) keys.emplace_back(key);
  }
  return keys;
}

std::map<std::string, WallTime> Attestor::last_readings() const {
  std::map<std::string, WallTime> times;
  for (const auto& [name, host] : hosts_) times[name] = host.last.at();
  return times;
}

std::vector<std::string> Announcer::news(const Attestor& attestor, const std::string& host) {
  std::vector<std::string> lines;
  std::map<Breach, std::string> before = std::exchange(open_[host], {});
  for (const TimeFinding& finding : attestor.findings(false, &host)) {
    if (!finding.open) continue;
    const std::string id = open_[host][finding.kind] = fmt::format("clock_error:{}", name_of(finding.kind));
    if (before.erase(finding.kind) == 0)
      lines.push_back(
          fmt::format("host {}: BEGIN {} ({}): {}", host, id, confidence_of(finding.proven), finding.summary));
  }
  for (const auto& [kind, id] : before) lines.push_back(fmt::format("host {}: END {}", host, id));
  return lines;
}

}  // namespace nccl_skew::timesync
