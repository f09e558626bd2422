#include "attribute/nics.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "model/format.h"

namespace nccl_skew {
namespace {

using Places = std::set<std::pair<Index, std::string>>;  // hosts and their NICs

class NicExaminer : public Examiner {
 public:
  explicit NicExaminer(const Job& job) : job_(job), nics_(job.hosts.size()) {}

  void take(const Aside& aside) override {
    if (const auto* nic = std::get_if<trace::Nic>(&aside.record)) {
      NicRow* row = row_of(aside.host, nic->id);
      if (row != nullptr) *row = {nic->name, nic->pci, nic->network, nic->speed_mbps, row->sent, row->received};
    } else if (const auto* traffic = std::get_if<trace::NicTraffic>(&aside.record)) {
      NicRow* row = row_of(aside.host, traffic->nic);
      if (row == nullptr) return;
      NicRow::Traffic& sum = traffic->send ? row->sent : row->received;
      sum = {sum.messages + traffic->messages, sum.bytes + traffic->bytes, sum.time + traffic->total_ns,
             std::max(sum.longest, traffic->longest_ns)};
    } else if (const auto* gap = std::get_if<trace::StreamGap>(&aside.record)) {
      missed_chunks_ += gap->chunks;
      missed_ranks_.insert(aside.ranks.begin(), aside.ranks.end());
      missed_ranks_.erase(kNobody);
    }
  }

  void conclude(Report& report) const override {
    for (Index host = 0; host < nics_.size(); ++host) {
      auto& rows = report.hosts[host].nics;
      for (const auto& [id, row] : nics_[host]) rows.push_back(row);
      std::sort(rows.begin(), rows.end(), [](const NicRow& a, const NicRow& b) { return a.name < b.name; });
    }
    for (LinkRow& row : report.links) {
      row.from_nic = name_of_nic(row.link.from, row.from_nic_id);
      row.to_nic = name_of_nic(row.link.to, row.to_nic_id);
    }
    for (Finding& finding : report.findings) add_context(report, finding);
    if (missed_chunks_ > 0) {
      report.warnings.push_back(fmt::format(
          "{} of {} never reached the collector, which was away for longer than NCCL_SKEW_SPOOL_MB lasts, or lost its "
          "files",
          format_count(missed_chunks_, "chunk"), describe_ranks(job_, {missed_ranks_.begin(), missed_ranks_.end()})));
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

  std::string describe(const Places& places) const {
    constexpr std::size_t kMostNamed = 4;
    std::string text;
    for (std::size_t count = 0; const auto& [host, nic] : places) {
      if (count++ == kMostNamed) return text + fmt::format(" and {} more", places.size() - kMostNamed);
      text += fmt::format("{}{} on {}", text.empty() ? "" : ", ", nic, job_.hosts[host].name);
    }
    return text.empty() ? "an unknown NIC" : "NIC " + text;
  }

  void add_context(const Report& report, Finding& finding) const {
    Places senders;
    Places receivers;
    for (const Link& link : finding.links) {
      const LinkRow* row = report.find_link(link);
      if (row != nullptr && !row->from_nic.empty()) senders.emplace(job_.ranks[link.from].host, row->from_nic);
      if (row != nullptr && !row->to_nic.empty()) receivers.emplace(job_.ranks[link.to].host, row->to_nic);
    }
    if (senders.empty() && receivers.empty()) return;
    finding.context.push_back(fmt::format("The messages go from {} to {}.", describe(senders), describe(receivers)));
  }

  const Job& job_;
  std::vector<std::map<std::uint32_t, NicRow>> nics_;  // by host and id
  std::uint64_t missed_chunks_ = 0;
  std::set<Index> missed_ranks_;
};

}  // namespace

std::unique_ptr<Examiner> make_nic_examiner(const Job& job) { return std::make_unique<NicExaminer>(job); }

}  // namespace nccl_skew
