#include "map.h"

#include <utility>

namespace nccl_skew {

namespace {

constexpr std::size_t kMostInLevel = 16;
using Cable = FabricMap::Cable;

// Hosts are numbered after the devices.
class Drawing {
 public:
  Drawing(const Routes& routes, const Job& job) : routes_(routes), job_(job) {}

  Index node_of(Index host) const { return static_cast<Index>(routes_.size()) + host; }

  void light(const PortBlame& port) {
    const Routes::Hop hop = routes_.hop_of(port.switch_name, {port.peer});
    const Index far = hop.host != kNobody ? node_of(hop.host) : hop.peer;
    guilty_.insert(hop.device);
    wanted_.push_back(hop.device);
    if (far != kNobody) set(hop.device, far, Cable::kGuilty, port.interface);
    for (const Link& own : port.links) {
      const Link link = routes_.may_cross(routes_.way_of(own), hop) ? own : reversed(own);
      light_way(job_.ranks[link.from].host, hop.device);
      if (hop.peer != kNobody) light_way(job_.ranks[link.to].host, hop.peer);
    }
  }

  FabricMap draw(const std::vector<LinkRow>& links) {
    std::set<Index> leaves;
    for (Index host = 0; host < job_.hosts.size(); ++host) {
      leaves.insert(routes_.leaves_of(host).begin(), routes_.leaves_of(host).end());
      if (!routes_.leaves_of(host).empty()) wanted_.push_back(node_of(host));
    }
    std::set<Index> crossed = leaves;
    for (const LinkRow& row : links)
      crossed.insert(routes_.switches_on(row.link).begin(), routes_.switches_on(row.link).end());
    append(wanted_, crossed);
    const Routes::Distances& heights = routes_.distances_from(leaves);
    FabricMap map;
    std::map<Index, Index> places;
    std::map<int, std::size_t> filled;
    for (const Index node : wanted_) {
      const bool host = node >= routes_.size();
      if ((!host && heights[node] == Routes::kFar) || !places.emplace(node, kNobody).second) continue;
      const int level = host ? 0 : heights[node] + 1;
      if (++filled[level] > kMostInLevel) {
        ++map.left_out;
        continue;
      }
      places[node] = static_cast<Index>(map.nodes.size());
      map.nodes.push_back(
          {host ? job_.hosts[node - routes_.size()].name : routes_.name_of(node), level, guilty_.contains(node)});
    }
    std::erase_if(places, [](const auto& place) { return place.second == kNobody; });
    for (const auto& [node, place] : places) {
      for (const Index other : neighbours_of(node)) {
        if (other > node || !places.contains(other)) continue;
        Cable& cable = map.cables.emplace_back(lit_[std::minmax(node, other)]);
        const bool below = map.nodes[place].level < map.nodes[places[other]].level;
        std::tie(cable.lower, cable.upper) = below ? std::pair(place, places[other]) : std::pair(places[other], place);
      }
    }
    return map;
  }

 private:
  const std::set<Index>& neighbours_of(Index node) const {
    return node >= routes_.size() ? routes_.leaves_of(node - static_cast<Index>(routes_.size()))
                                  : routes_.neighbours_of(node);
  }

  void set(Index a, Index b, Cable::Light light, const std::string& label = "") {
    if (Cable& cable = lit_[std::minmax(a, b)]; light > cable.light) cable = {0, 0, light, label};
    wanted_.insert(wanted_.end(), {a, b});
  }

  // Every shortest way from a host to a switch.
  void light_way(Index host, Index device) {
    const Routes::Distances& left = routes_.distances_from({device});
    for (std::set<Index> reached{node_of(host)}; !reached.empty() && !reached.contains(device);) {
      int nearest = Routes::kFar - 1;
      for (const Index next : neighbours_of(*reached.begin())) nearest = std::min(nearest, left[next]);
      for (const Index node : std::exchange(reached, {})) {
        for (const Index next : neighbours_of(node)) {
          if (left[next] != nearest) continue;
          set(node, next, Cable::kOnTheWay);
          reached.insert(next);
        }
      }
    }
  }

  const Routes& routes_;
  const Job& job_;
  std::vector<Index> wanted_;  // the most important first
  std::set<Index> guilty_;
  std::map<std::pair<Index, Index>, Cable> lit_;
};

}  // namespace

FabricMap draw_map(const Routes& routes, const Report& report) {
  Drawing drawing(routes, report.job);
  for (const Finding& finding : report.findings) {
    for (const PortBlame& port : finding.ports) drawing.light(port);
  }
  return drawing.draw(report.links);
}

}  // namespace nccl_skew
