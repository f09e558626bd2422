#include "link_series.h"

#include "parallel/pool.h"

namespace nccl_skew {

namespace {

bool counts(const Layout& layout, std::span<const Outcome> outcomes, const Wire& wire) {
  return measurable(wire) && outcomes[wire.operation].in_time && !layout.operations()[wire.operation].first;
}

// Its receiver was ready first, so its time is the whole way. Otherwise part of the way was behind it by then.
bool is_awaited(const Wire& wire) { return wire.end - wire.begin + kMicrosecond < wire.arrived - wire.free; }

std::uint64_t floor_key(std::uint64_t site) { return hash_of(site, 1); }

}  // namespace

std::uint64_t kind_of(const Operation& operation, const Outcome& outcome) {
  const bool uneven = operation.function == Function::kAllToAll;
  const bool message = operation.function == Function::kSendRecv;
  return hash_of(operation.communicator, operation.function, uneven ? 0 : size_class(outcome.back_work.bytes),
                 message ? outcome.front.rank : 0, message ? outcome.back.rank : 0);
}

// An all-to-all's flows share each NIC.
std::uint64_t site_of(const Layout& layout, const Wire& wire) {
  const Job& job = layout.job();
  return hash_of(size_class(wire.bytes), layout.operations()[wire.operation].function == Function::kAllToAll,
                 job.ranks[wire.from].host == job.ranks[wire.to].host);
}

// False if none of it is wanted.
bool LinkSeriesMeter::cover(Stretch span) {
  span = {std::max(span.begin - kSecond, options_.from), std::min(span.end + kShortestBin, options_.to)};
  if (span.end < span.begin) return false;
  if (series_.width == 0) series_ = {span.begin, kShortestBin};
  for (; span.end >= series_.start_of(kMostBins); series_.width *= 2) {
    series_.bins = (series_.bins + 1) / 2;
    for (auto& [link, cells] : series_.links) {
      std::vector<LinkSeries::Cell> wider((cells.size() + 1) / 2);
      for (std::size_t bin = 0; bin < cells.size(); ++bin) wider[bin / 2].add(cells[bin]);
      cells = std::move(wider);
    }
  }
  series_.bins = std::max(series_.bins,
                          static_cast<std::size_t>(std::max<Nanos>(span.end - series_.begin, 0) / series_.width) + 1);
  return true;
}

std::size_t LinkSeriesMeter::bin_of(Nanos time) const {
  return std::min(static_cast<std::size_t>(std::max<Nanos>(time - series_.begin, 0) / series_.width), series_.bins - 1);
}

LinkSeries::Cell& LinkSeriesMeter::cell(const Link& link, Nanos time) {
  std::vector<LinkSeries::Cell>& cells = series_.links[link];
  cells.resize(series_.bins);
  return cells[bin_of(time)];
}

// Messages that are in flight together are seen to arrive in clumps, so only a bin's mean says how fast a link is.
// A queue that never empties shows in its quickest message, however noisy the hosts are.
void LinkSeriesMeter::add_times(const Layout& layout, std::span<const Outcome> outcomes) {
  struct Sum {
    double time = 0;
    double weight = 0;
    Nanos quickest = kMaxTime;
  };
  std::map<std::tuple<std::uint64_t, Link, std::size_t>, Sum> sums;
  for (const Wire& wire : layout.segment().wires) {
    if (!counts(layout, outcomes, wire)) continue;
    auto& [time, weight, quickest] = sums[{site_of(layout, wire), wire.link(), bin_of(wire.end)}];
    time += as_real(wire.end - wire.begin);
    weight += weight_of(wire.bytes);
    if (is_awaited(wire)) quickest = std::min(quickest, wire.end - wire.begin);
  }
  Pool<double> pool;
  for (const auto& [key, sum] : sums) {
    pool.add(std::get<0>(key), sum.time / sum.weight);
    if (sum.quickest != kMaxTime) pool.add(floor_key(std::get<0>(key)), as_real(std::max(sum.quickest, kMicrosecond)));
  }
  const std::vector<double> paces = pool.settle(layout.workers(), [&](std::uint64_t site, std::vector<double>& all) {
    const double now = std::max(quantile(all, 0.3), 1e-6);
    double& known = paces_.emplace(site, now).first->second;
    // It follows quickly to the quicker side, so that a slowdown takes long to become the norm.
    return known = now < known ? (now + known) / 2 : std::min(now, known * 1.01);
  });
  for (const Wire& wire : layout.segment().wires) {
    if (!counts(layout, outcomes, wire)) continue;
    const auto time = static_cast<float>(wire.end - wire.begin);
    const std::uint64_t site = site_of(layout, wire);
    const auto sound = static_cast<float>(paces[pool.find(site)] * weight_of(wire.bytes));
    LinkSeries::Cell own{1, time, sound, time - sound};
    if (is_awaited(wire)) own.delay = time - static_cast<float>(paces[pool.find(floor_key(site))]);
    cell(wire.link(), wire.end).add(own);
  }
}

// An operation in which none of a link's messages was sampled moved as much over it as the last of its kind.
void LinkSeriesMeter::add_bytes(const Layout& layout, std::span<const Outcome> outcomes) {
  const auto& operations = layout.operations();
  std::map<std::pair<Link, Index>, std::vector<const Wire*>> sampled;
  for (const Wire& wire : layout.segment().wires) {
    if (outcomes[wire.operation].in_time) sampled[{wire.link(), wire.operation}].push_back(&wire);
  }
  for (const auto& [key, wires] : sampled) {
    float volume = 0;
    for (const Wire* wire : wires) {
      const auto bytes = static_cast<float>(wire->bytes * std::max(as_real(wire->steps) / as_real(wires.size()), 1.0));
      cell(key.first, wire->end).bytes += bytes;
      volume += bytes;
    }
    volumes_[key.first][kind_of(operations[key.second], outcomes[key.second])] = volume;
  }
  std::unordered_map<std::uint64_t, std::vector<Index>> by_kind;
  for (Index i = 0; i < operations.size(); ++i) {
    if (outcomes[i].in_time) by_kind[kind_of(operations[i], outcomes[i])].push_back(i);
  }
  for (const auto& [link, volumes] : volumes_) {
    for (const auto& [kind, volume] : volumes) {
      for (const Index i : by_kind[kind]) {
        if (!sampled.contains({link, i})) cell(link, operations[i].seen).bytes += volume;
      }
    }
  }
}

void LinkSeriesMeter::add(const Layout& layout, std::span<const Outcome> outcomes) {
  if (!options_.has_telemetry() || !cover(span_of(layout))) return;
  add_times(layout, outcomes);
  add_bytes(layout, outcomes);
}

LinkSeries LinkSeriesMeter::series() const {
  LinkSeries whole = series_;
  for (auto& [link, cells] : whole.links) cells.resize(whole.bins);
  return whole;
}

}  // namespace nccl_skew
