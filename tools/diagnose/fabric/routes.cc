#include "routes.h"

#include <deque>

#include "text/format.h"
#include "text/host_list.h"

namespace nccl_skew {

namespace {

// LLDP, Slurm and the hosts themselves differ in case, and in whether they give the domain.
std::string bare_name(std::string_view name) { return lower_case(short_name(std::string(name))); }

Index index_in(const std::map<std::string, Index>& known, std::string_view name) {
  return value_at(known, lower_case(name)).value_or(value_at(known, bare_name(name)).value_or(kNobody));
}

// A short name that two share stands for neither.
void enter(std::map<std::string, Index>& known, const std::string& name, Index index) {
  if (const auto [other, fresh] = known.emplace(bare_name(name), index); !fresh) other->second = kNobody;
  known[lower_case(name)] = index;
}

}  // namespace

Routes::Routes(const Job& job, const Topology& topology, const SwitchTelemetry& telemetry)
    : job_(job), leaves_(job.hosts.size()) {
  for (Index host = 0; host < job.hosts.size(); ++host) enter(hosts_, job.hosts[host].name, host);
  for (const auto& [name, ports] : telemetry.switches) {
    enter(devices_, name, static_cast<Index>(names_.size()));
    names_.push_back(name);
  }
  neighbours_.resize(names_.size());
  for (const auto& [node, leaves] : topology.leaves) {
    nodes_.insert(bare_name(node));
    for (const std::string& leaf : find_host(node) != kNobody ? leaves : std::vector<std::string>())
      leaves_[find_host(node)].insert(add(leaf));
  }
  for (const auto& [name, parents] : topology.parents) {
    for (const std::string& parent : parents) connect(add(name), add(parent));
  }
  for (const auto& [name, ports] : telemetry.switches) {
    for (const auto& [interface, port] : ports) {
      if (const Index host = find_host(port.peer); host != kNobody) {
        leaves_[host].insert(find(name));
      } else if (!port.peer.empty() && !nodes_.contains(bare_name(port.peer))) {
        connect(find(name), add(port.peer));
      }
    }
  }
}

Index Routes::find(std::string_view name) const { return index_in(devices_, name); }
Index Routes::find_host(std::string_view name) const { return name.empty() ? kNobody : index_in(hosts_, name); }

Index Routes::add(const std::string& name) {
  // Two that both have a domain are the same only if that is.
  const Index known = find(name);
  const auto has_domain = [](const std::string& text) { return bare_name(text).size() < text.size(); };
  if (known != kNobody && (!has_domain(name) || !has_domain(names_[known]) || devices_.contains(lower_case(name))))
    return known;
  const auto device = static_cast<Index>(names_.size());
  enter(devices_, name, device);
  names_.push_back(name);
  neighbours_.emplace_back();
  return device;
}

void Routes::connect(Index a, Index b) {
  neighbours_[a].insert(b);
  neighbours_[b].insert(a);
}

const Routes::Distances& Routes::distances_from(const std::set<Index>& devices) const {
  const auto [entry, fresh] = distances_.try_emplace(devices);
  Distances& distances = entry->second;
  if (!fresh) return distances;
  distances.assign(size(), kFar);
  for (const Index device : devices) distances[device] = 0;
  for (std::deque<Index> reached(devices.begin(), devices.end()); !reached.empty(); reached.pop_front()) {
    for (const Index next : neighbours_[reached.front()]) {
      if (distances[next] < kFar) continue;
      distances[next] = distances[reached.front()] + 1;
      reached.push_back(next);
    }
  }
  return distances;
}

Routes::Way Routes::way_of(const Link& link) const {
  const Index to = job_.ranks[link.to].host;
  Way way{to, &distances_from(leaves_[job_.ranks[link.from].host]), &distances_from(leaves_[to])};
  for (const Index leaf : leaves_[to]) way.length = std::min(way.length, (*way.from)[leaf]);
  return way;
}

Routes::Hop Routes::hop_of(const std::string& switch_name, const Port& port) const {
  Hop hop{find(switch_name), port.peer.empty() ? kNobody : find(port.peer), find_host(port.peer)};
  hop.dead_end = !port.peer.empty() && !hop.leads_on();
  return hop;
}

bool Routes::may_cross(const Way& way, const Hop& hop) const {
  if (hop.dead_end || hop.host != kNobody) return hop.host == way.to_host && (!way.known() || way.passes(hop.device));
  if (!way.known()) return true;
  return way.passes(hop.device) && (hop.peer == kNobody || (*way.to)[hop.peer] + 1 == (*way.to)[hop.device]);
}

const std::vector<Index>& Routes::switches_on(const Link& link) const {
  static const std::vector<Index> none;
  if (job_.ranks[link.from].host == job_.ranks[link.to].host) return none;
  const Way way = way_of(link);
  const auto [entry, fresh] = switches_.try_emplace({way.from, way.to});
  for (Index device = 0; fresh && device < size(); ++device) {
    if (way.known() ? way.passes(device) : (*way.from)[device] == 0 || (*way.to)[device] == 0)
      entry->second.push_back(device);
  }
  return entry->second;
}

}  // namespace nccl_skew
