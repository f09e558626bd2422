#include "aligning.h"

#include <utility>

namespace nccl_skew {

Aligning::Aligning(const Shard& shard, Pacing pacing, Measuring& measuring, Relay* relay)
    : shard_(shard),
      pacing_(pacing),
      measuring_(measuring),
      relay_(relay),
      aligner_(shard),
      matching_(shard, aligner_.origins(), pacing) {
  evidence_.timers.resize(shard.job().ranks.size());
  evidence_.clocks.resize(shard.job().hosts.size());
  evidence_.statuses.resize(shard.job().hosts.size());
}

void Aligning::hand_on(std::function<void()> task, bool heavy) {
  relay_ != nullptr ? relay_->post(std::move(task), heavy) : task();
}

void Aligning::digest(std::optional<Nanos> read_to, const Capabilities& sees) {
  matching_.settle(read_to, sees);
  SideRecords read{origins(), matching_.take_gaps(), std::exchange(evidence_.telemetry, {}), sees};
  hand_on([&later = measuring_, read = std::move(read)]() mutable { later.take(std::move(read)); });
  while (auto segment = matching_.next_segment()) process(std::move(*segment));
  hand_on([&later = measuring_, all = !read_to] { later.count_gaps(all); });
  // An idle or hung job gives no segments, and its clocks are still sampled.
  if (read_to) aligner_.forget(evidence_, *read_to - (pacing_.prompt ? 1 : 2) * pacing_.horizon);
}

void Aligning::process(Segment segment) {
  constexpr int kMaxJumps = 16;  // in one segment
  const bool crowded = segment.crowded;
  auto piece = std::make_shared<AlignedSegment>(shard_, std::move(segment));
  matching_.complete(piece->layout);
  const Stretch span = span_of(piece->layout);
  if (span.end < span.begin) return;
  piece->begin = span.begin;
  std::vector<Segment> rest;  // the earliest last
  for (int jumps = 0;;) {
    auto result = aligner_.align(piece->layout, evidence_, jumps < kMaxJumps);
    if (auto* split = std::get_if<Segment>(&result)) {
      rest.push_back(std::move(*split));
      piece->layout = Layout(shard_, piece->segment);
      ++jumps;
      continue;
    }
    piece->alignment = std::get<Alignment>(std::move(result));
    piece->origins = origins();
    piece->last = rest.empty() && matching_.is_over();
    hand_on([&later = measuring_, piece] { later.take(*piece); }, true);
    // The relay takes one only when the one before is done.
    const auto done = relay_ != nullptr ? std::exchange(relayed_, piece) : piece;
    if (done) matching_.recycle(done->segment);
    if (rest.empty()) break;
    piece = std::make_shared<AlignedSegment>(shard_, std::move(rest.back()));
    rest.pop_back();
  }
  aligner_.forget(evidence_, span.end, crowded);
}

}  // namespace nccl_skew
