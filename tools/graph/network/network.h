// Measures links and transfers against their baselines.
#pragma once

#include <map>
#include <unordered_map>

#include "graph/accounts/accounts.h"
#include "link_series.h"
#include "link_table.h"
#include "parallel/layout.h"

namespace nccl_skew {

// How much sooner an operation would have ended with a sound network, or with no wait for members that have no trace.
struct Delay {
  float network = 0;
  float unseen = 0;
  float spread = 0;      // how much sooner or later than the last to arrive a slow link can have let a member leave
  float head_start = 0;  // how much of its work that link had done before the last arrived
};

// Whether messages that all have this excess are slower than a sound link's may be.
inline bool is_slower(Nanos excess, Nanos usual) {
  return excess >= std::max(to_nanos(threshold::kSlightDelayShare * as_real(usual)), threshold::kSlightestDelay);
}

// Small messages take only microseconds, and an operation has many in a row.
inline bool delays_a_message(Nanos excess, Nanos usual) {
  return excess >= threshold::kSmallestExcess || is_slower(excess, usual);
}

struct NetworkState {
  std::vector<Delay> delays;             // by operation
  std::vector<Charge> excess_transfers;  // by operation
  // By communicator, if its links are measured: the worst, and how much that can add to one operation.
  std::span<const std::optional<Charge>> trouble;

  std::optional<Charge> trouble_of(Index communicator) const { return trouble[communicator]; }
};

class NetworkMeter {
 public:
  NetworkMeter(const Shard& shard, Accounts& accounts)
      : shard_(shard), job_(shard.job()), accounts_(accounts), trouble_(job_.communicators.size()) {}

  NetworkState measure(const Layout& layout, std::span<const Outcome> outcomes);
  void regroup() { trouble_.resize(job_.communicators.size()); }
  void turn(const Accounts::Renumber& renumber);
  void hand_in() { links_->hand_in(shard_.workers()); }

  bool has_links(Index communicator) const { return trouble_[communicator].has_value(); }
  std::vector<LinkRow> rows() const { return links_->rows(); }

 private:
  struct Baselines;
  struct Scratch;
  Baselines find_baselines(const Layout& layout);
  void measure_link(const Layout& layout, std::span<const Outcome> outcomes, std::span<const Wire> wires,
                    const Baselines& baselines, std::vector<NamedCharge>& slowest, Scratch& scratch);
  void find_trouble();
  void find_delays(const Layout& layout, std::span<const Outcome> outcomes, const Scratch& scratch,
                   std::span<const Nanos> usual, std::span<const NamedCharge> charges, std::vector<Delay>& delays);
  double remembered(std::uint64_t site, double now);

  const Shard& shard_;
  const Job& job_;
  Accounts& accounts_;
  Windowed<LinkTable> links_;
  // By communicator and link, from the last segment that sampled it. A live one is too short to sample them all.
  Windowed<Keyed<std::pair<Index, Charge>>> harms_;
  std::vector<std::optional<Charge>> trouble_;
  // From earlier segments, by the sites whose keys this shard owns.
  Windowed<std::unordered_map<std::uint64_t, double>> usual_;
};

}  // namespace nccl_skew
