#include "live_shard.h"

namespace nccl_skew::collect {

template <class T>
std::vector<T> LiveShard::own_of(const std::vector<T>& by_stream) const {
  std::vector<T> own;
  for (std::size_t i = 0; i < by_stream.size(); ++i) {
    if (shard_.home_of_host(recorded_.streams[i].host) == shard_.workers().me()) own.push_back(by_stream[i]);
  }
  return own;
}

LiveShard::LiveShard(const RecordedJob& recorded, const std::vector<Feed*>& feeds, Workers& workers,
                     const Options& options, Nanos window)
    : recorded_(recorded),
      shard_(recorded.job, workers),
      analysis_(
          shard_, options, [this](const Layout& layout, const Alignment&) { count(layout); }, window),
      reader_(recorded.job, own_of(recorded.streams), own_of(feeds), analysis_.origins(), analysis_.intake(),
              analysis_.evidence()) {}

void LiveShard::regroup() {
  shard_.regroup();
  analysis_.regroup();
  reader_.regroup(own_of(recorded_.streams));
}

void LiveShard::count(const Layout& layout) {
  Tally& tally = tallies_.emplace_back(Tally{span_of(layout).end});
  for_each_operation<Call::kBlame>(layout.operations(), [&](Index, const Operation& operation) {
    if (layout.owns(operation)) ++(operation.whole ? tally.whole : tally.incomplete);
    tally.calls += operation.calls.size();
    for (const Call& call : operation.calls) tally.waits.add(call.blame, operation);
  });
  for (const Wire& wire : layout.segment().wires) {
    if (measurable(wire) && !layout.operations()[wire.operation].first) links_.add(wire);
  }
}

void LiveShard::conclude(JobView& view) {
  Workers& workers = shard_.workers();
  links_.hand_in(workers);
  Report report = analysis_.conclude(reader_.losses(workers));
  if (!workers.leads()) return;
  view.window = std::move(report);
  view.links = links_.rows();
}

}  // namespace nccl_skew::collect
