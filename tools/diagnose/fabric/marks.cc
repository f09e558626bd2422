// A job's traffic class shows as bytes in some queue other than the default one. Which one is the site's choice.
#include "cause.h"
#include "nccl_skew/number.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

// Vendors call it "0", "UC0", "unicast-0", "BE1", "best-effort" or "default".
bool is_default(const std::string& queue) {
  const std::string name = lower_case(queue);
  const std::string number = name.substr(name.find_last_not_of("0123456789") + 1);
  return name.starts_with("be") || contains(name, "default") || parse_number<int>(number) == 0;
}

// The two lowest bits are ECN's.
int traffic_class_of(const Job& job) {
  for (const trace::Setting& setting : job.settings) {
    const bool marks = setting.name == "NCCL_SKEW_TRAFFIC_CLASS" || setting.name == "NCCL_IB_TC";
    if (const auto value = parse_number<int>(setting.value); marks && value >= 4) return value.value_or(0);
  }
  return 0;
}

}  // namespace

void check_marks(const Scene& scene, std::vector<std::string>& warnings) {
  const int traffic_class = traffic_class_of(scene.job());
  if (traffic_class == 0) return;
  struct Bytes {
    double of_job = 0;                          // that cannot have gone another way
    double handed = 0;                          // by its neighbours, from a marked queue
    std::array<std::optional<double>, 2> sent;  // from marked queues, and from the default one
  };
  std::map<Index, Bytes> switches;
  for (const auto& [leaf, bytes] : scene.leaves_traffic())
    switches[leaf].of_job = sum_of(bytes, scene.all_bins()).value_or(0);
  for (const PortRef& port : scene.ports()) {
    for (const std::string& queue : queues_of(*port.port)) {
      const auto octets = sum_of(scene.series(port, Signal::kOctetsOut, &queue), scene.all_bins());
      if (!octets) continue;
      std::optional<double>& sent = switches[port.hop.device].sent.at(is_default(queue) ? 1 : 0);
      sent = sent.value_or(0) + *octets;
      if (!is_default(queue) && port.hop.peer != kNobody) switches[port.hop.peer].handed += *octets;
    }
  }
  std::vector<std::string> deaf;
  for (const auto& [device, bytes] : switches) {
    const double least = threshold::kMarkedShare * std::max(bytes.of_job, bytes.handed);
    if (bytes.sent[0].value_or(0) < least && bytes.sent[1].value_or(0) >= least)
      deaf.push_back(scene.routes().name_of(device));
  }
  if (!deaf.empty())
    warnings.push_back(
        fmt::format("the marks of traffic class {} (DSCP {}) do not reach the queue on {}: the job's bytes leave "
                    "through the default "
                    "one. Check that the ports trust DSCP and map it to a queue",
                    traffic_class, traffic_class >> 2, list_some(deaf, 5, ", ", " and {} more")));
}

}  // namespace nccl_skew
