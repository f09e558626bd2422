// Measures links and transfers against their baselines.
#pragma once

#include <map>
#include <unordered_map>

#include "attribute/accounts.h"
#include "attribute/link_table.h"

namespace nccl_skew {

struct NetworkState {
  std::vector<Charge> excess_transfers;  // by operation
  // By communicator: its worst link, and how much that can add to one operation.
  std::unordered_map<Index, Charge> trouble;
};

class NetworkMeter {
 public:
  NetworkMeter(const Job& job, const Options& options, Accounts& accounts)
      : job_(job), options_(options), accounts_(accounts), has_links_(job.communicators.size()) {}

  NetworkState measure(const Segment& segment);

  bool has_links(Index communicator) const { return has_links_[communicator]; }
  std::vector<LinkRow> rows() const { return links_.rows(); }

 private:
  std::vector<Charge> measure_links(const Segment& segment, NetworkState& state);

  const Job& job_;
  const Options& options_;
  Accounts& accounts_;
  LinkTable links_;
  // By communicator and link, from the last segment that sampled it. A live one is too short to sample them all.
  std::map<std::pair<Index, Link>, Charge> harms_;
  std::vector<bool> has_links_;
  std::unordered_map<std::uint64_t, double> usual_;  // by site, from earlier segments
};

// Every member is traced and has usable stamps, and they agree on what they are doing.
inline bool fully_measured(const Operation& operation) {
  return operation.whole && !operation.mismatched &&
         std::all_of(operation.visits.begin(), operation.visits.end(),
                     [](const Visit& visit) { return visit.usable(); });
}

// From the start of the last channel to the end. With a true stop it is read from one GPU's timer.
Nanos transfer_time(const Operation& operation);

}  // namespace nccl_skew
