#include "match.h"

namespace nccl_skew {

Capabilities Matching::held() const {
  Capabilities sees = periods_.back().sees;
  for (const Period& period : periods_) sees = sees & period.sees;
  return sees;
}

void Matching::settle(std::optional<Nanos> read_to, const Capabilities& sees) {
  read_to_ = read_to;
  if (periods_.empty() || periods_.back().sees != sees) periods_.push_back({0, sees});
  periods_.back().until = read_to.value_or(kMaxTime);
  segmenter_.add(matcher_.settle(read_to ? *read_to - pacing_.horizon : kMaxTime, held()), matcher_.batched(),
                 matcher_.overlapped());
}

std::optional<Segment> Matching::next_segment() {
  std::optional<Segment> segment = segmenter_.next_segment(read_to_, matcher_.wiring().held());
  if (segment) segment->sees = held();
  return segment;
}

void Matching::complete(Layout& layout) {
  segmenter_.mark_firsts(layout);
  screen_.apply(layout);
  matcher_.wiring().connect(layout);
  gather_all_to_alls(layout);
  while (periods_.size() > 1 && periods_.front().until + pacing_.write_lag < span_of(layout).end) periods_.pop_front();
}

}  // namespace nccl_skew
