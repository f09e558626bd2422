#include <set>

#include "text/format.h"
#include "text/host_list.h"
#include "util/error.h"
#include "verdict.h"

namespace nccl_skew::health {

void pick(Health& health, std::size_t count) {
  std::vector<HostHealth>& hosts = health.hosts;
  std::erase_if(hosts, [](const HostHealth& host) {
    return host.status == Status::kExcluded || host.evidence.made_up || !is_plain_name(host.evidence.name);
  });
  if (hosts.size() < count)
    throw Error("--pick {}: only {} are known and not excluded", count, format_count(hosts.size(), "host"));
  // What was not measured counts as at its limit.
  const auto merit = [](const HostHealth& host) {
    constexpr int kAtLimit = 50;
    const TrackRecord& record = host.evidence.record;
    const int clock = host.clock.score.value_or(kAtLimit);
    const int jitter = host.jitter.score.value_or(kAtLimit);
    return std::tuple(!record.worsening.empty(), host.status, record.jobs_at_fault, -std::min(clock, jitter),
                      -clock - jitter, host.jitter.value.value_or(kMaxTime));
  };
  std::ranges::stable_sort(hosts, {}, merit);
  hosts.resize(count);
  std::ranges::sort(hosts, {}, [](const HostHealth& host) { return host.evidence.name; });
  std::set<std::string> names;
  for (const HostHealth& host : hosts) names.insert(host.evidence.name);
  std::erase_if(health.links, [&](const LinkHealth& link) {
    return !names.contains(link.evidence.from_host) || !names.contains(link.evidence.to_host);
  });
  health.picked = true;
}

}  // namespace nccl_skew::health
