#include "model/report.h"

namespace nccl_skew {
namespace {

template <class Enum>
const char* pick(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<std::size_t>(value)];
}

}  // namespace

const char* name_of(Cause cause) { return pick(cause, {"arrival_jitter", "network_jitter", "clock_error"}); }
const char* name_of(Origin origin) { return pick(origin, {"", "host", "gpu", "unknown"}); }
const char* name_of(Pattern pattern) { return pick(pattern, {"steady", "periodic", "intermittent", "one_off"}); }
const char* name_of(Kind kind) {
  return pick(kind, {"device", "host", "role", "moving", "link", "nic", "shared_path", "group", "offset", "step",
                     "drift", "timescale"});
}
const char* name_of(Flaw flaw) {
  return pick(flaw, {"", "unstamped", "unfinished", "zero", "stop_before_start", "ring_overrun", "misplaced", "acausal",
                     "after_send_to_self"});
}

double Report::share_of_run(Total wait) const {
  const auto gpus =
      options.ranks.empty() ? std::ssize(job.ranks) : std::count(options.ranks.begin(), options.ranks.end(), true);
  const double time = as_real(gpus) * as_real(end - begin);
  return time > 0 ? as_real(wait) / time : 0;
}

}  // namespace nccl_skew
