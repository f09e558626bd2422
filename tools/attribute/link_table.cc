#include "attribute/link_table.h"

namespace nccl_skew {

void LinkTable::add(const Wire& wire) {
  const Link link{wire.from, wire.to, wire.channel};
  Record& record = links_[link];
  const Nanos time = wire.end - wire.begin;
  Nanos& baseline = record.baselines.try_emplace(size_class(wire.bytes), time).first->second;
  baseline = std::min(baseline, time);
  record.row.link = link;
  record.row.one_way.add(time);
  record.row.jitter.add(time - baseline);
  if (wire.from_nic != 0) record.row.from_nic_id = wire.from_nic;
  if (wire.to_nic != 0) record.row.to_nic_id = wire.to_nic;
}

std::vector<LinkRow> LinkTable::rows() const {
  std::vector<LinkRow> found;
  found.reserve(links_.size());
  for (const auto& [link, record] : links_) found.push_back(record.row);
  return found;
}

}  // namespace nccl_skew
