#include "link_table.h"

#include <utility>

#include "parallel/workers.h"

namespace nccl_skew {

void LinkTable::Record::add(const Wire& wire) {
  const Nanos time = wire.end - wire.begin;
  const int size = size_class(wire.bytes);
  auto baseline = std::ranges::find(baselines, size, &std::pair<int, Nanos>::first);
  if (baseline == baselines.end()) baseline = baselines.emplace(baseline, size, time);
  baseline->second = std::min(baseline->second, time);
  one_way.add(time);
  jitter.add(time - baseline->second);
  if (wire.from_nic != 0) from_nic = wire.from_nic;
  if (wire.to_nic != 0) to_nic = wire.to_nic;
  if (wire.end > std::exchange(latest, std::max(latest, wire.end))) from_port = wire.from_port;
}

void LinkTable::hand_in(Workers& workers) {
  workers.hand_in<Record>(records_.values(), [&](Record& record) { record_of(record.link) = std::move(record); });
}

std::vector<LinkRow> LinkTable::rows() const {
  std::vector<LinkRow> found;
  found.reserve(records_.values().size());
  for (const Record& record : records_.values())
    found.push_back(
        {record.link, record.one_way, record.jitter, record.from_nic, record.to_nic, {}, {}, {}, record.from_port});
  std::ranges::sort(found, {}, &LinkRow::link);
  return found;
}

}  // namespace nccl_skew
