#include "measuring.h"

#include <utility>

namespace nccl_skew {

Measuring::Measuring(const Shard& shard, const Options& options, ShardObserver observer, std::optional<Nanos> window)
    : shard_(shard),
      options_(options),
      observer_(std::move(observer)),
      window_length_(window),
      bursts_(shard, options, origins_),
      graph_(shard),
      meters_(shard, options),
      attribution_(shard, options, graph_, meters_.timelines()),
      clocks_(no_clocks()) {}

std::unique_ptr<ClockJudge> Measuring::no_clocks() const {
  return shard_.workers().leads() ? std::make_unique<ClockJudge>(shard_.job(), options_) : nullptr;
}

void Measuring::take(SideRecords read) {
  origins_ = std::move(read.origins);
  sees_ = read.sees & sees_.value_or(read.sees);
  bursts_.take(read.gaps, read.telemetry);
  meters_.take(std::move(read.telemetry));
}

void Measuring::move_window(Nanos time) {
  if (!turned_) turned_ = time;
  if (time - *turned_ < *window_length_ / 2) return;
  bursts_.forget_before(*std::exchange(turned_, time));
  attribution_.turn();
  clocks_.turn(no_clocks());
}

void Measuring::count_gaps(bool all) { attribution_.add(bursts_.take_gaps(all)); }

void Measuring::take(AlignedSegment& aligned) {
  if (window_length_ && aligned.begin) move_window(*aligned.begin);
  origins_ = std::move(aligned.origins);
  aligned.layout.move_to(shard_);
  const Layout& layout = aligned.layout;
  const std::vector<Outcome> outcomes = survey(layout, options_);
  bursts_.weigh(layout, outcomes, aligned.last);
  count_gaps(false);
  graph_.extend(layout, outcomes, aligned.alignment);
  attribution_.add(layout, outcomes, aligned.alignment);
  if (*clocks_) clocks_.change([&](const auto& clocks) { clocks->observe(aligned.alignment, layout.sees()); });
  graph_.release();
  meters_.observe(layout, outcomes);
  if (observer_) observer_(layout, aligned.alignment);
}

void Measuring::regroup() {
  bursts_.regroup();
  graph_.regroup();
  meters_.regroup();
  attribution_.regroup();
}

Report Measuring::conclude(const Losses& losses) {
  attribution_.hand_in();
  meters_.hand_in();
  bursts_.hand_in();
  if (!shard_.workers().leads()) return {};
  Measurements measured = meters_.read(attribution_, losses);
  measured.report.sees = sees_.value_or(Capabilities{});
  measured.report.unseen_pauses = bursts_.unseen();
  return diagnose(std::move(measured), **clocks_);
}

}  // namespace nccl_skew
