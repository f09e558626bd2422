#include "measure.h"

#include "meter.h"

namespace nccl_skew {

Meters::Meters(const Shard& shard, const Options& options) : shard_(shard) {
  meters_.push_back(make_nic_meter(shard.job()));
  meters_.push_back(make_kernel_meter(shard));
  meters_.push_back(make_step_meter(shard, options));
  meters_.push_back(make_bandwidth_meter(shard));
  meters_.push_back(make_history_meter(shard.job(), options));
  meters_.push_back(make_traffic_meter(shard));
  if (options.has_telemetry()) meters_.push_back(make_connection_meter(shard.job()));
}

Meters::~Meters() = default;

void Meters::take(std::vector<Telemetry> telemetry) {
  const auto give = [&](const Telemetry& item) {
    for (const auto& meter : meters_) meter->take(item);
    hardware_.take(shard_.job(), item);
  };
  std::vector<Telemetry> leaders;
  for (Telemetry& item : telemetry) {
    if (Timelines::wants(item)) {
      timelines_.take(item);
    } else {
      std::holds_alternative<trace::KernelActivity>(item.record) ? give(item) : leaders.push_back(std::move(item));
    }
  }
  leaders = shard_.workers().to_leader(std::move(leaders));
  std::ranges::stable_sort(leaders, {}, &Telemetry::process);
  std::ranges::for_each(leaders, give);
}

void Meters::observe(const Layout& layout, std::span<const Outcome> outcomes) {
  for (const auto& meter : meters_) meter->observe(layout, outcomes);
  timelines_.forget(layout);
}

void Meters::regroup() {
  for (const auto& meter : meters_) meter->regroup();
}

void Meters::hand_in() {
  for (const auto& meter : meters_) meter->hand_in();
  timelines_.hand_in(shard_.workers());
}

Measurements Meters::read(const Attribution& attribution, const Losses& losses) const {
  Measurements measured{attribution.tables(), losses, attribution, hardware_, timelines_.last_marks()};
  Report& report = measured.report;
  report.dropped_records = losses.dropped_records;
  report.skipped = losses.skipped;
  report.incomplete += losses.unmatched;
  report.utc = losses.utc;
  for (const RankStatus& status : losses.statuses) {
    report.last_heard = std::max(report.last_heard, status.heard);
    for (const auto& [communicator, time] : status.ended) {
      std::optional<Nanos>& ended = report.communicators[communicator].ended;
      ended = std::max(ended.value_or(time), time);
    }
  }
  for (const auto& meter : meters_) meter->read(measured);
  return measured;
}

}  // namespace nccl_skew
