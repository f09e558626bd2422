#include "cut.h"

namespace nccl_skew::exporting {
namespace {

// The neighbourhoods are disjoint and in order.
bool admits(const Cut& cut, Stretch span) {
  if (cut.room && (span.begin < cut.room->begin || span.end > cut.room->end)) return false;
  if (!cut.neighbourhoods) return true;
  const auto next = std::ranges::partition_point(*cut.neighbourhoods, [&](Stretch s) { return s.end < span.begin; });
  return next != cut.neighbourhoods->end() && next->begin <= span.end;
}

}  // namespace

bool Cut::keeps(const Operation& operation) const {
  return options.wants(operation) &&
         admits(*this, span_of(operation).value_or(Stretch{operation.seen, operation.seen}));
}

void WorstStalls::add(const Operation& operation) {
  const Total wait = waits_of(operation).total();
  if (operation.first || wait <= 0 || count_ == 0) return;
  worst_.emplace(wait, *span_of(operation));
  if (worst_.size() > count_) worst_.erase(worst_.begin());
}

std::vector<Stretch> WorstStalls::neighbourhoods(std::optional<Nanos> margin) const {
  std::vector<Stretch> spans;
  for (const auto& [wait, span] : worst_) {
    const Nanos room = to_nanos(margin ? as_real(*margin) : 2 * as_real(span.end - span.begin));
    spans.push_back({span.begin - room, span.end + room});
  }
  std::ranges::sort(spans, {}, &Stretch::begin);
  std::vector<Stretch> joined;
  for (const Stretch span : spans) {
    if (joined.empty() || span.begin > joined.back().end) joined.push_back(span);
    joined.back().end = std::max(joined.back().end, span.end);
  }
  return joined;
}

}  // namespace nccl_skew::exporting
