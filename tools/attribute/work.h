// Measures each rank's own work: the time from finishing one operation to arriving at the next.
//
// It is read from one GPU's timer, so no clock error can touch it, and it leaves out all waiting, so a rank that is
// late only because it was kept waiting shows nothing. It is compared with the rank's twins: the ranks of the same
// role at the same point of the program.
#pragma once

#include <map>

#include "attribute/network.h"
#include "attribute/roles.h"
#include "attribute/stays.h"

namespace nccl_skew {

class WorkMeter {
 public:
  // What a role worked, by its twins' median, and by how much that exceeded the other roles.
  struct RoleTotals {
    Total work = 0;
    Total excess = 0;
    std::uint64_t gaps = 0;
    Nanos begin = 0;
    Nanos end = 0;
  };

  WorkMeter(const Shard& shard, const Options& options, const Roles& roles, Accounts& accounts)
      : shard_(shard), options_(options), roles_(roles), accounts_(accounts), ranks_(shard) {}

  // Fills in each stay's charges.
  void measure(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network, Stays& stays);

  const std::map<Index, RoleTotals>& role_totals() const { return role_totals_; }

 private:
  // How an operation's end may be hidden in the work after it.
  struct Tail {
    Nanos hidden = 0;
    Index communicator = 0;
    bool by_host = false;  // the way down a tree delays a host's ranks alike
  };
  struct Site {
    std::uint64_t key = 0;
    Index account = kNobody;
    RoleTotals totals;
  };
  struct Worker {
    // Of its previous operation.
    bool known = false;
    Nanos finish = 0;
    Tail tail;
    std::uint64_t signature = 0;
    std::uint64_t batch = 0;

    KeyIndex site_index;
    std::vector<Site> sites;
  };
  struct Gap {
    Stay* stay;
    Index twins;   // among the segment's
    Index site;    // among the rank's
    Nanos length;  // and once it is compared, its excess
    Tail tail;
  };
  struct Twins {
    Nanos usual = 0;
    bool compared = false;
    Nanos ordinary = 0;  // at the same site, at other times
  };
  struct Gaps;

  void find_gaps(const Layout& layout, std::span<const Outcome> outcomes, Index rank, Stays& all, Gaps& gaps);
  std::vector<Twins> compare_twins(Gaps& gaps);
  void take_off_usual(Index rank, const std::vector<Twins>& twins, const Stays& stays, Gaps& gaps);
  void discount_tails(Index host, const NetworkState& network, Gaps& gaps) const;
  void charge(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network, Index rank,
              Gap& gap, const Twins& twins);
  void compare_roles(Gaps& gaps);

  const Shard& shard_;
  const Options& options_;
  const Roles& roles_;
  Accounts& accounts_;
  ByRank<Worker> ranks_;
  // Their median and number, where this shard owns their key.
  std::unordered_map<std::uint64_t, std::pair<Nanos, std::size_t>> earlier_twins_;
  std::map<Index, RoleTotals> role_totals_;
};

}  // namespace nccl_skew
