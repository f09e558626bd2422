#include "model/segment.h"

namespace nccl_skew {

void Operation::sort_visits() {
  // A sort's own buffer would not be aligned for visits.
  std::vector<std::pair<std::int32_t, const Visit*>> order;
  for (const Visit& visit : visits) order.emplace_back(visit.order(), &visit);
  if (std::ranges::is_sorted(order)) return;
  std::ranges::sort(order);
  std::vector<Visit> sorted;
  sorted.reserve(visits.size());
  for (const auto& [place, visit] : order) sorted.push_back(*visit);
  visits = std::move(sorted);
}

}  // namespace nccl_skew
