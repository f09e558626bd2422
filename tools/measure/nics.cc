
#include <map>

#include "meter.h"

namespace nccl_skew {
namespace {

class NicMeter : public Meter {
 public:
  explicit NicMeter(const Job& job) : job_(job), nics_(job.hosts.size()) {}

  void take(const Telemetry& item) override {
    if (const auto* nic = std::get_if<trace::Nic>(&item.record)) {
      NicRow* row = row_of(item.host, nic->id);
      if (row != nullptr) *row = {nic->name, nic->pci, nic->network, nic->speed_mbps, row->sent, row->received};
    } else if (const auto* traffic = std::get_if<trace::NicTraffic>(&item.record)) {
      NicRow* row = row_of(item.host, traffic->nic);
      if (row == nullptr) return;
      NicRow::Traffic& sum = traffic->send ? row->sent : row->received;
      sum = {sum.messages + traffic->messages, sum.bytes + traffic->bytes, sum.time + traffic->total_ns,
             std::max(sum.longest, traffic->longest_ns)};
    }
  }

  void read(Measurements& measured) const override {
    Report& report = measured.report;
    for (Index host = 0; host < nics_.size(); ++host) {
      auto& rows = report.hosts[host].nics;
      for (const auto& [id, row] : nics_[host]) rows.push_back(row);
      std::ranges::sort(rows, [](const NicRow& a, const NicRow& b) { return a.name < b.name; });
    }
    for (LinkRow& row : report.links) {
      row.from_nic = name_of_nic(row.link.from, row.from_nic_id);
      row.to_nic = name_of_nic(row.link.to, row.to_nic_id);
    }
  }

 private:
  NicRow* row_of(Index host, std::uint32_t id) {
    constexpr std::size_t kMaxNics = 256;  // on one host
    return nics_[host].size() < kMaxNics || nics_[host].contains(id) ? &nics_[host][id] : nullptr;
  }

  std::string name_of_nic(Index rank, std::uint32_t id) const {
    const auto& own = nics_[job_.ranks[rank].host];
    return own.contains(id) ? own.at(id).name : "";
  }

  const Job& job_;
  std::vector<std::map<std::uint32_t, NicRow>> nics_;  // by host and id
};

}  // namespace

std::unique_ptr<Meter> make_nic_meter(const Job& job) { return std::make_unique<NicMeter>(job); }

}  // namespace nccl_skew
