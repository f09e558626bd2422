#include "series.h"

#include <map>

#include "model/proof.h"
#include "util/key_index.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kFewestMessages = 4;

// When one host's ranks left an operation.
struct HostExit {
  Index host = kNobody;
  Index operation = 0;
  double centre = 0;
  double spread = 0;
};

struct Exit {
  // The last rank to arrive has the shortest stay, and measuring that needs no common clock.
  Nanos transfer = kMaxTime;
  HostExit hub;     // the lowest host, which the others are compared with
  Nanos small = 0;  // the transfer of its communicator's small operations, if it is one of them

  void merge(const Exit& more) {
    transfer = std::min(transfer, more.transfer);
    if (more.hub.host < hub.host) hub = more.hub;
  }
};

bool ends_together(const Layout& layout, const Operation& operation) {
  // An all-to-all with true stops is worth less than a small all-reduce, and better than nothing.
  const bool together =
      synchronises(operation.function) || (layout.sees().true_stops && operation.function == Function::kAllToAll);
  return together && !operation.mismatched && layout.job().communicators[operation.communicator].hosts >= 2;
}

std::vector<HostExit> find_exits(const Layout& layout, std::vector<Exit>& exits) {
  std::vector<HostExit> found;
  std::vector<std::pair<Index, Nanos>> leaves;  // by host
  for (Index index = 0; index < exits.size(); ++index) {
    const Operation& operation = layout.operations()[index];
    if (!ends_together(layout, operation)) continue;
    leaves.clear();
    for (const Call& call : operation.calls) {
      if (!call.usable() || !call.true_stop) continue;
      exits[index].transfer = std::min(exits[index].transfer, std::max<Nanos>(call.leave - call.arrival, 1));
      leaves.emplace_back(layout.job().ranks[call.rank].host, call.leave);
    }
    std::ranges::sort(leaves);
    for_each_run(leaves, &std::pair<Index, Nanos>::first, [&](auto own) {
      const auto time = [&](std::size_t i) { return as_real(own[i].second); };
      const std::size_t last = own.size() - 1;
      found.push_back({own[0].first, index, (time((last + 1) / 2) + time(last / 2)) / 2, time(last) - time(0)});
      if (own.data() == leaves.data()) exits[index].hub = found.back();
    });
  }
  return found;
}

// Only the small ones count: ranks leave large ones milliseconds apart.
void choose_small(const Layout& layout, std::vector<Exit>& exits) {
  std::map<Index, std::vector<std::pair<Nanos, Index>>> by_communicator;
  for (Index index = 0; index < exits.size(); ++index) {
    const Operation& operation = layout.operations()[index];
    if (layout.owns(operation) && exits[index].transfer != kMaxTime)
      by_communicator[operation.communicator].emplace_back(exits[index].transfer, index);
  }
  for (auto& [communicator, operations] : by_communicator) {
    const Nanos small = quantile(operations, 0.2).first;
    for (const auto& [transfer, index] : operations) exits[index].small = transfer <= 3 * small ? small : 0;
  }
}

void sort_by_time(Points& points) {
  std::ranges::sort(points, {}, [](const Point& point) { return std::pair(point.time, point.value); });
}

std::vector<Series> those_of_several_messages(std::vector<Series> all) {
  std::erase_if(all, [](const Series& series) { return series.points.size() < kFewestMessages; });
  for (Series& series : all) sort_by_time(series.points);
  return all;
}

}  // namespace

std::vector<Series> exit_series(const Layout& layout) {
  std::vector<Exit> exits(layout.operations().size());
  const std::vector<HostExit> own = find_exits(layout, exits);
  layout.collect(exits, std::mem_fn(&Exit::merge));
  choose_small(layout, exits);
  layout.spread(exits);

  KeyIndex index;
  std::vector<Series> all;
  std::vector<std::vector<double>> spreads;
  for (const HostExit& one : own) {
    const auto& [transfer, hub, small] = exits[one.operation];
    if (small == 0 || one.host == hub.host) continue;
    const Index communicator = layout.operations()[one.operation].communicator;
    const auto [place, fresh] = index.add(hash_of(communicator, hub.host, one.host));
    if (fresh) {
      all.push_back({Series::kExits, hub.host, one.host, 0, as_real(small), 0, communicator});
      all.back().points.reserve(16);
      spreads.emplace_back().reserve(16);
    }
    all[place].points.push_back({hub.centre, one.centre - hub.centre});
    spreads[place].push_back(std::max(one.spread, hub.spread));
  }
  for (std::size_t place = 0; place < all.size(); ++place) {
    sort_by_time(all[place].points);
    all[place].disagreement = quantile(spreads[place], 0.5);
  }
  return all;
}

std::vector<Series> one_way_series(const Layout& layout) {
  const Job& job = layout.job();
  Keyed<Series> all;
  for (const Wire& wire : layout.segment().wires) {
    const Index from = job.ranks[wire.from].host;
    const Index to = job.ranks[wire.to].host;
    if (!wire.proves || from == to) continue;
    const int size = size_class(wire.bytes);
    Points& points = all.at(hash_of(std::uint64_t{from} << 32 | to, size), Series::kOneWay, from, to, size).points;
    points.reserve(32);
    points.push_back({as_real(wire.begin), as_real(wire.end - wire.begin)});
  }
  return those_of_several_messages(std::move(all.values()));
}

std::vector<Series> ack_series(const Layout& layout) {
  constexpr std::size_t kEnough = 32;  // after which ever fewer are taken
  const Job& job = layout.job();
  Keyed<Series> all;
  std::vector<std::size_t> seen;
  for (const Wire& wire : layout.segment().wires) {
    const Index sender = job.ranks[wire.from].host;
    const Index receiver = job.ranks[wire.to].host;
    if (!wire.proves || !wire.completed || sender == receiver) continue;
    const Index place = all.add(std::uint64_t{sender} << 32 | receiver, Series::kAcks, receiver, sender);
    seen.resize(all.values().size());
    Points& points = all.values()[place].points;
    if (seen[place]++ % (points.size() / kEnough * 8 + 1) == 0)
      points.push_back(
          {as_real(wire.end), as_real(wire.begin) - as_real(wire.end) + as_real(wire.completed - wire.ready)});
  }
  return those_of_several_messages(std::move(all.values()));
}

}  // namespace nccl_skew
