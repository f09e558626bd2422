// Measures each rank's own work: the length of the edge from a kernel's start to when it was ready.
//
// It is read from one GPU's timer, so no clock error can touch it, and it leaves out all waiting, so a rank that is
// late only because it was kept waiting shows nothing.
#pragma once

#include <map>

#include "graph/graph.h"
#include "graph/network/network.h"
#include "parallel/pool.h"
#include "speed.h"
#include "twins.h"

namespace nccl_skew {

// What is known of the work before one kernel, beyond its edges. All are lengths of time.
struct Work {
  float likely = 0;  // of a hidden one: its probable length, and the most that it can be
  float most = 0;
  float excess = 0;               // over its twins', at the best estimate
  float sure_excess = 0;          // at the least
  float role = 0;                 // its share of what its stage works longer than the others
  float network = 0;              // what is really the end of a slow transfer
  Origin origin = Origin::kNone;  // of the sure excess
  bool hidden = false;
  bool bounded = false;  // its excess may be anything up to its length
  bool chore = false;    // rank 0's host held it up, as its logging and checkpoints do
};

// A piece of work that is really a wait for another rank to reach the same point.
struct Gate {
  Index rank = 0;
  std::uint32_t kernel = 0;
  Index other = 0;
  std::uint32_t others_kernel = 0;
  Nanos opened = 0;
};

struct Workload {
  ByRank<std::vector<Work>> by_rank;  // for each of the chain's fresh kernels
  std::vector<Gate> gates;
};

class WorkMeter {
 public:
  // What a role worked, by its twins' median, and by how much that exceeded the other roles.
  struct RoleTotals {
    Total work = 0;
    Total excess = 0;
    std::uint64_t gaps = 0;
    Nanos begin = 0;
    Nanos end = 0;
    Total bare = 0;  // the part of `work` that no kernel of NCCL's ran beside
  };

  WorkMeter(const Shard& shard, const Options& options, Graph& graph, Accounts& accounts)
      : shard_(shard), options_(options), graph_(graph), accounts_(accounts), ranks_(shard), speeds_(no_speeds()) {}

  // It also fills in each call's charges.
  Workload measure(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network);
  void turn(const Accounts::Renumber& renumber);
  void hand_in();

  const std::map<Index, RoleTotals>& role_totals() const { return role_totals_; }
  // The leader's, by rank.
  const std::vector<Speed>& speeds() const { return *speeds_; }

 private:
  struct Site {
    std::uint64_t key = 0;
    Index account = kNobody;
    Windowed<RoleTotals> totals;
  };
  struct RankWork {
    KeyIndex site_index;
    std::vector<Site> sites;
    std::size_t step_length = 0;  // in kernels
    double pace = 1;              // its latest work, over its twins'
    double typical = 0;           // the length of the longer of those pieces
  };
  // A piece of work, while it is measured.
  struct Gap {
    Index kernel;  // in the rank's chain
    Index twins;   // among the segment's
    Index site;    // among the rank's
    Index base;    // among the segment's usual lengths at a position, or kNobody
    Nanos excess;
    float usual;
    float pace;
    bool sets_pace;
    float discount;   // from the excess, for what may be the end of the previous operation
    float slow_tail;  // the most that a slow link added to the end of an all-to-all before it
  };
  struct Pass;

  void find_gaps(Pass& pass, Index rank);
  void compare_twins(Pass& pass);
  void measure_slow_tails(Pass& pass) const;
  void discount_tails(Pass& pass, Index host) const;
  void charge(Pass& pass, Index rank, Gap& gap);
  void compare_in_groups(Pass& pass, Index host);
  void look_ahead_for_pace(Pass& pass, Index rank) const;
  void estimate_hidden(Pass& pass);
  void compare_roles(Pass& pass);
  std::vector<Speed> no_speeds() const {
    return std::vector<Speed>(shard_.workers().leads() ? shard_.job().ranks.size() : shard_.ranks().size());
  }
  [[gnu::always_inline]] void change_speed(Index rank, const auto& how) {
    speeds_.change([&](std::vector<Speed>& all) { how(all[shard_.workers().leads() ? rank : shard_.slot_of(rank)]); });
  }

  const Shard& shard_;
  const Options& options_;
  Graph& graph_;
  Accounts& accounts_;
  ByRank<RankWork> ranks_;
  Windowed<std::vector<Speed>> speeds_;
  bool turned_ = false;
  // Where this shard owns their key: twins' median and number, and a position's usual length.
  std::unordered_map<std::uint64_t, std::pair<Nanos, std::size_t>> earlier_twins_;
  Windowed<std::unordered_map<std::uint64_t, float>> bases_;
  std::map<Index, RoleTotals> role_totals_;
};

}  // namespace nccl_skew
