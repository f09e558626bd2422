// Which switches and ports a link may cross: those on any shortest way. No source tells which one ECMP chose.
#pragma once

#include <set>

#include "model/report/report.h"

namespace nccl_skew {

class Routes {
 public:
  // Hops from some switches, by device. kFar if there is no way.
  using Distances = std::vector<int>;
  static constexpr int kFar = 1 << 20;

  struct Way {
    Index to_host = 0;
    const Distances* from = nullptr;
    const Distances* to = nullptr;
    int length = kFar;

    bool known() const { return length < kFar; }
    bool passes(Index device) const {
      return device != kNobody && known() && (*from)[device] + (*to)[device] == length;
    }
  };
  // A port, by the devices at its two ends. What is not known is kNobody.
  struct Hop {
    Index device = kNobody;
    Index peer = kNobody;
    Index host = kNobody;   // if it leads to one of the job's
    bool dead_end = false;  // it leads to a host of another job

    bool leads_on() const { return peer != kNobody || host != kNobody; }
  };

  Routes(const Job& job, const Topology& topology, const SwitchTelemetry& telemetry);

  std::size_t size() const { return names_.size(); }
  const std::string& name_of(Index device) const { return names_[device]; }
  Index find(std::string_view name) const;
  const std::set<Index>& neighbours_of(Index device) const { return neighbours_[device]; }
  const std::set<Index>& leaves_of(Index host) const { return leaves_[host]; }
  const Distances& distances_from(const std::set<Index>& devices) const;

  Way way_of(const Link& link) const;
  Hop hop_of(const std::string& switch_name, const Port& port) const;
  // True too where too little is known to rule it out.
  bool may_cross(const Way& way, const Hop& hop) const;
  const std::vector<Index>& switches_on(const Link& link) const;

 private:
  Index add(const std::string& name);
  Index find_host(std::string_view name) const;
  void connect(Index a, Index b);

  const Job& job_;
  std::vector<std::string> names_;
  std::map<std::string, Index> devices_;  // these two are by short name
  std::map<std::string, Index> hosts_;
  std::set<std::string> nodes_;  // that Slurm knows
  std::vector<std::set<Index>> neighbours_;
  std::vector<std::set<Index>> leaves_;  // by host
  mutable std::map<std::set<Index>, Distances> distances_;
  mutable std::map<std::pair<const Distances*, const Distances*>, std::vector<Index>> switches_;
};

inline Link reversed(const Link& link) { return {link.to, link.from, link.channel}; }

}  // namespace nccl_skew
