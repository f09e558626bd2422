#include "other_runs.h"

#include <map>

#include "util/numbers.h"

namespace nccl_skew {

std::vector<bool> find_other_runs(const std::vector<Presence>& presences, Nanos clock_error) {
  const std::vector<Stretch> times = to_vector(presences, &Presence::time);
  const Stretch usual{median(to_vector(times, &Stretch::begin)), median(to_vector(times, &Stretch::end))};
  const auto distance = [&](const Presence& one) {
    return std::max(as_real(one.time.begin) - as_real(usual.end), as_real(usual.begin) - as_real(one.time.end));
  };
  std::map<std::string, std::size_t> in_time;  // by host
  std::size_t all_in_time = 0;
  for (const Presence& presence : presences) {
    in_time[presence.host] += distance(presence) <= 0 ? 1 : 0;
    all_in_time += distance(presence) <= 0 ? 1 : 0;
  }
  std::vector<bool> strangers;
  for (const Presence& presence : presences) {
    const double allowed = in_time[presence.host] > 0 ? 0 : as_real(clock_error);
    strangers.push_back(2 * all_in_time >= presences.size() && distance(presence) > allowed);
  }
  return strangers;
}

}  // namespace nccl_skew
