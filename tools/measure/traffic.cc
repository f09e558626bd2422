#include "meter.h"

namespace nccl_skew {

namespace {

class TrafficMeter : public Meter {
 public:
  explicit TrafficMeter(const Shard& shard) : workers_(shard.workers()) {}

  void take(const Telemetry& item) override {
    constexpr std::size_t kMostLibraries = 8;
    if (const auto* bypass = std::get_if<trace::Bypass>(&item.record)) {
      if (traffic_.libraries.size() < kMostLibraries) traffic_.libraries.insert(bypass->library);
    } else if (const auto* gap = std::get_if<trace::StreamGap>(&item.record)) {
      traffic_.missed_chunks += gap->chunks;
      traffic_.missed_ranks.insert(item.ranks.begin(), item.ranks.end());
      traffic_.missed_ranks.erase(kNobody);
    }
  }

  void observe(const Layout& layout, std::span<const Outcome> outcomes) override {
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const Operation& operation = layout.operations()[i];
      if (!layout.owns(operation)) continue;
      const auto calls = static_cast<std::uint64_t>(operation.weighed(operation.size));
      traffic_.calls += calls;
      traffic_.bytes += Total{outcomes[i].back_work.bytes} * calls;
      traffic_.last = std::max(traffic_.last, operation.seen);
    }
  }

  void hand_in() override {
    workers_.hand_in_sum(traffic_.calls);
    workers_.hand_in_sum(traffic_.bytes);
    traffic_.last = workers_.most(traffic_.last);
  }

  void read(Measurements& measured) const override { measured.traffic = traffic_; }

 private:
  Workers& workers_;
  Traffic traffic_;
};

}  // namespace

std::unique_ptr<Meter> make_traffic_meter(const Shard& shard) { return std::make_unique<TrafficMeter>(shard); }

}  // namespace nccl_skew
