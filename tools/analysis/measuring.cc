#include "measuring.h"

#include <utility>

namespace nccl_skew {

Measuring::Window::Window(const Shard& shard, const Options& options, Graph& graph, const Timelines& timelines)
    : attribution(shard, options, graph, timelines) {
  if (shard.workers().leads()) clocks.emplace(shard.job(), options);
}

void Measuring::Window::add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  attribution.add(layout, outcomes, alignment);
  if (clocks) clocks->observe(alignment, layout.sees());
}

Measuring::Measuring(const Shard& shard, const Options& options, ShardObserver observer, std::optional<Nanos> window)
    : shard_(shard),
      options_(options),
      observer_(std::move(observer)),
      window_length_(window),
      bursts_(shard, options, origins_),
      graph_(shard),
      meters_(shard, options) {
  windows_.emplace_back(shard, options, graph_, meters_.timelines());
}

void Measuring::take(SideRecords read) {
  origins_ = std::move(read.origins);
  sees_ = read.sees & sees_.value_or(read.sees);
  bursts_.take(read.gaps, read.telemetry);
  meters_.take(std::move(read.telemetry));
}

// Sums cannot forget, so a moving window is two that start half its length apart.
void Measuring::move_window(Nanos time) {
  if (!youngest_began_) youngest_began_ = time;
  if (time - *youngest_began_ < *window_length_ / 2) return;
  bursts_.forget_before(*std::exchange(youngest_began_, time));
  if (windows_.size() == 2) windows_.pop_front();
  windows_.emplace_back(shard_, options_, graph_, meters_.timelines());
}

void Measuring::count_gaps(bool all) {
  const std::vector<BurstGap> gaps = bursts_.take_gaps(all);
  for (Window& window : windows_) window.attribution.add(gaps);
}

void Measuring::take(AlignedSegment& aligned) {
  if (window_length_ && aligned.begin) move_window(*aligned.begin);
  origins_ = std::move(aligned.origins);
  aligned.layout.move_to(shard_);
  const Layout& layout = aligned.layout;
  const std::vector<Outcome> outcomes = survey(layout, options_);
  bursts_.weigh(layout, outcomes, aligned.last);
  count_gaps(false);
  graph_.extend(layout, outcomes, aligned.alignment);
  if (windows_.size() == 2) {
    windows_.back().add(layout, outcomes, aligned.alignment);
    graph_.reset_blame(layout);
  }
  windows_.front().add(layout, outcomes, aligned.alignment);
  graph_.release();
  meters_.observe(layout, outcomes);
  if (observer_) observer_(layout, aligned.alignment);
}

void Measuring::regroup() {
  bursts_.regroup();
  graph_.regroup();
  meters_.regroup();
  for (Window& window : windows_) window.attribution.regroup();
}

Report Measuring::conclude(const Losses& losses) {
  windows_.front().attribution.hand_in();
  meters_.hand_in();
  bursts_.hand_in();
  if (!shard_.workers().leads()) return {};
  Measurements measured = meters_.read(windows_.front().attribution, losses);
  measured.report.sees = sees_.value_or(Capabilities{});
  measured.report.unseen_pauses = bursts_.unseen();
  return diagnose(std::move(measured), *windows_.front().clocks);
}

}  // namespace nccl_skew
