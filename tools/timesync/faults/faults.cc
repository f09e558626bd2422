#include "faults.h"

#include "text/format.h"

namespace nccl_skew::timesync {

void add_time_faults(const Attestor& attestor, WallTime now, health::Evidence& evidence) {
  constexpr Nanos kLongestSilence = 60 * kSecond;
  std::map<std::string, std::size_t> places;
  for (std::size_t place = 0; place < evidence.hosts.size(); ++place) places[evidence.hosts[place].name] = place;
  const auto add = [&](const std::string& host, std::string_view kind, Nanos size, bool own, std::string summary) {
    evidence.hosts[places.at(host)].faults.push_back({.id = fmt::format("clock_error:{}:{}", kind, host),
                                                      .cause = Cause::kClockError,
                                                      .size = size,
                                                      .follows_host = own,
                                                      .summary = std::move(summary),
                                                      .at = now,
                                                      .of_source = true});
  };
  for (const auto& [host, last] : attestor.last_readings()) {
    if (places.try_emplace(host, evidence.hosts.size()).second) evidence.hosts.push_back({.name = host, .at = last});
    if (now - last > kLongestSilence)
      add(host, "unwatched", 0, false, "its time has not been watched since " + format_utc(last));
  }
  for (const TimeFinding& finding : attestor.findings(true)) {
    const bool shared = finding.kind == Breach::kSpoofedReference || finding.kind == Breach::kQualityLevel;
    if (finding.open)
      add(finding.host, name_of(finding.kind), to_nanos(std::abs(as_real(finding.size))),
          attestor.policy().given && !shared, finding.summary.substr(0, finding.summary.size() - 1));
  }
}

}  // namespace nccl_skew::timesync
