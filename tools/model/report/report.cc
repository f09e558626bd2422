#include "report.h"

namespace nccl_skew {

const char* name_of(Cause cause) {
  return word_for(cause, {"arrival_jitter", "network_jitter", "clock_error", "hang"});
}
const char* name_of(Origin origin) { return word_for(origin, {"", "host", "gpu", "unknown"}); }
const char* name_of(HostCause cause) {
  return word_for(cause, {"", "cpu_contention", "cpu_throttled", "io", "gc", "data_loader", "own_code", "unknown"});
}
const char* name_of(Pattern pattern) { return word_for(pattern, {"steady", "periodic", "intermittent", "one_off"}); }
const char* name_of(Kind kind) {
  return word_for(kind, {"device",
                         "host",
                         "role",
                         "moving",
                         "link",
                         "nic",
                         "shared_path",
                         "group",
                         "offset",
                         "step",
                         "drift",
                         "timescale",
                         "rogue_grandmaster",
                         "delay_attack",
                         "gone",
                         "never_called",
                         "not_started",
                         "cycle",
                         "mismatch",
                         "untraced",
                         "never_joined"});
}
const char* name_of(RankState state) { return word_for(state, {"gone", "never_called", "not_started", "started"}); }
const char* name_of(Flaw flaw) {
  return word_for(flaw, {"", "unstamped", "unfinished", "zero", "stop_before_start", "ring_overrun", "misplaced",
                         "acausal", "after_send_to_self"});
}

const char* name_of(PortCause cause) {
  return word_for(cause, {"ecmp_collision", "noisy_neighbour", "microburst", "oversubscribed", "congestion", "paused",
                          "bad_cable", "lossy_port"});
}

WallTime Report::utc_at(Nanos time) const {
  const auto after = std::ranges::partition_point(utc, [&](const UtcMark& m) { return m.time <= time; });
  if (utc.empty()) return job.started ? job.started + time : WallTime{};
  const UtcMark& mark = after == utc.begin() ? *after : after[-1];
  return mark.utc + (time - mark.time);
}

Nanos Report::covered() const {
  if (options.stretches.empty()) return end - begin;
  Nanos sum = 0;
  for (const Stretch& stretch : options.stretches)
    sum += std::max<Nanos>(std::min(stretch.end, end) - std::max(stretch.begin, begin), 0);
  return sum;
}

const LinkRow* Report::find_link(const Link& link) const {
  const auto row = std::ranges::partition_point(links, [&](const LinkRow& r) { return r.link < link; });
  return row != links.end() && row->link == link ? &*row : nullptr;
}

double Report::share_lost(double time) const {
  return covered() + hung > 0 ? std::min(time / as_real(covered() + hung), 1.0) : 0;
}

double Report::gpu_hours_lost(double time) const {
  return gpu_hours(to_nanos(time)) * as_real(job.ranks.size() + job.missing_ranks.size());
}

double Report::share_of_run(Total wait) const {
  const auto gpus = options.ranks.empty() ? std::ssize(job.ranks) : std::ranges::count(options.ranks, true);
  const double time = as_real(gpus) * as_real(covered() + hung);
  return time > 0 ? as_real(wait) / time : 0;
}

}  // namespace nccl_skew
