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

  WorkMeter(const Job& job, const Options& options, const Roles& roles, Accounts& accounts)
      : job_(job),
        options_(options),
        roles_(roles),
        accounts_(accounts),
        previous_(job.ranks.size()),
        site_totals_(job.ranks.size()) {}

  // Fills in each stay's charges.
  void measure(const Segment& segment, const NetworkState& network, const std::vector<Index>& order,
               std::vector<Stay>& stays);

  const std::map<Index, RoleTotals>& role_totals() const { return role_totals_; }

 private:
  struct Previous {
    bool known = false;
    Nanos finish = 0;
    Nanos hidden = 0;
    bool hidden_by_host = false;  // the way down a tree delays a host's ranks alike
    Index communicator = 0;
    std::uint64_t signature = 0;
    std::uint64_t batch = 0;
  };
  struct Gap {
    std::uint64_t twins;
    std::uint64_t site;
    Index stay;
    Index rank;
    Nanos length;
    Previous previous;
    Nanos usual = 0;
    Nanos excess = 0;
    bool compared = false;
    bool pause = false;
  };

  std::vector<Gap> find_gaps(const Segment& segment, const std::vector<Index>& order, const std::vector<Stay>& stays);
  void compare_twins(std::vector<Gap*>& twins, const NetworkState& network, std::vector<Stay>& stays) const;
  void compare_roles(const Segment& segment, const std::vector<Gap>& gaps, std::vector<Stay>& stays);

  const Job& job_;
  const Options& options_;
  const Roles& roles_;
  Accounts& accounts_;
  std::vector<Previous> previous_;
  std::unordered_map<std::uint64_t, std::pair<Nanos, std::size_t>> earlier_twins_;  // their median and number
  std::vector<std::map<std::uint64_t, RoleTotals>> site_totals_;                    // by rank
  std::map<Index, RoleTotals> role_totals_;
};

}  // namespace nccl_skew
