#include "attribute/network.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

// A slowdown that lasts a whole segment still shows against earlier ones, and fades as it becomes the norm.
double remembered(std::unordered_map<std::uint64_t, double>& usual, std::uint64_t site, double now) {
  const auto [at, fresh] = usual.emplace(site, now);
  return at->second = std::min(now, at->second * 1.01);
}

std::uint64_t site_of(const Job& job, const Operation& operation, const Wire& wire) {
  const bool crowded = operation.function == Function::kAllToAll;  // many flows share each NIC
  return hash_of(size_class(wire.bytes), crowded, job.ranks[wire.from].host == job.ranks[wire.to].host);
}

// 0 when there is nothing to compare it with: an all-to-all's sizes differ every time.
std::uint64_t site_of(const Job& job, const Operation& operation) {
  const Visit& last = operation.visits.back();
  const bool message = is_message(last.function) && last.true_stop;
  if (!fully_measured(operation) || operation.first || !(message || synchronises(operation.function))) return 0;
  const Communicator& communicator = job.communicators[operation.communicator];
  const int hosts = message ? (job.ranks[last.rank].host == job.ranks[operation.visits.front().rank].host ? 1 : 2)
                            : communicator.hosts;
  // Without a size, as in some imported traces, transfers cannot be compared.
  return last.bytes == 0 ? 0
                         : hash_of(operation.function, last.algorithm, last.protocol, last.bytes, last.batch_size,
                                   operation.visits.size(), hosts);
}

struct Usual {
  double time = 0;
  double noise = 0;
  double bytes = 0;
};

}  // namespace

Nanos transfer_time(const Operation& operation) {
  const auto& visits = operation.visits;
  const Visit& last =
      *std::max_element(visits.begin(), visits.end(), [](const Visit& a, const Visit& b) { return a.ready < b.ready; });
  if (is_message(last.function)) return visits.back().leave - last.ready;
  if (last.true_stop) return last.leave - last.ready;
  return std::max_element(visits.begin(), visits.end(),
                          [](const Visit& a, const Visit& b) { return a.leave < b.leave; })
             ->leave -
         last.ready;
}

// Returns each operation's slowest link.
std::vector<Charge> NetworkMeter::measure_links(const Segment& segment, NetworkState& state) {
  std::unordered_map<std::uint64_t, std::vector<std::pair<Nanos, std::uint64_t>>> samples;
  for (const Wire& wire : segment.wires) {
    if (measurable(wire))
      samples[site_of(job_, segment.operations[wire.operation], wire)].emplace_back(wire.end - wire.begin, wire.bytes);
  }
  std::unordered_map<std::uint64_t, Usual> usual;
  for (auto& [site, all] : samples) {
    // Below the median, which may be a slow link's when there are only two.
    const auto [time, bytes] = quantile(all, 0.3);
    usual[site] = {remembered(usual_, site, as_real(time)), 0, as_real(std::max<std::uint64_t>(bytes, 4096))};
  }

  // The steps of one operation are delayed together, so a link gets one sample from each: its worst.
  std::vector<Charge> slowest(segment.operations.size());
  std::map<std::pair<Index, Link>, std::vector<Charge>> harms;  // by communicator and link
  std::map<Index, const Wire*> worst;
  const auto excess_of = [&](const Wire& wire) {
    const Usual& expected = usual.at(site_of(job_, segment.operations[wire.operation], wire));
    return wire.end - wire.begin -
           to_nanos(expected.time * as_real(std::max<std::uint64_t>(wire.bytes, 4096)) / expected.bytes);
  };
  for (auto wire = segment.wires.begin(); wire != segment.wires.end();) {
    const Index index = wire->operation;
    const Operation& operation = segment.operations[index];
    const bool wanted = options_.wants(operation) && !operation.first;
    for (worst.clear(); wire != segment.wires.end() && wire->operation == index; ++wire) {
      if (!measurable(*wire)) continue;
      has_links_[operation.communicator] = true;
      if (wanted) links_.add(*wire);
      const Index account = accounts_.open(Account::kLink, wire->from, site_of(job_, operation, *wire),
                                           {wire->from, wire->to, wire->channel});
      const Wire*& known = worst[account];
      if (known == nullptr && wanted) accounts_[account].first_messages.add(excess_of(*wire));
      if (known == nullptr || excess_of(*wire) > excess_of(*known)) known = &*wire;
    }
    for (const auto& [account, sample] : worst) {
      const Nanos excess = excess_of(*sample);
      if (wanted) accounts_[account].excess.add({sample->end, excess, Origin::kNone, sample->proves});
      if (excess > slowest[index].amount) slowest[index] = {account, excess};
      harms[{operation.communicator, accounts_[account].link}].push_back(
          {account, excess < kSmallestExcess ? 0 : to_nanos(as_real(excess) * std::max(sample->steps, 1U))});
    }
  }
  for (auto& [key, amounts] : harms) {
    // What recurs, and not one stray message.
    std::sort(amounts.begin(), amounts.end(), [](const Charge& a, const Charge& b) { return a.amount > b.amount; });
    harms_[key] = amounts[std::min(std::max<std::size_t>(amounts.size() / 12, 3), amounts.size() - 1)];
  }
  for (const auto& [key, harm] : harms_) {
    Charge& trouble = state.trouble[key.first];
    if (harm.amount > trouble.amount) trouble = harm;
  }
  return slowest;
}

NetworkState NetworkMeter::measure(const Segment& segment) {
  NetworkState state;
  const std::vector<Charge> slowest = measure_links(segment, state);

  std::unordered_map<std::uint64_t, std::vector<double>> times;
  for (const Operation& operation : segment.operations) {
    if (const std::uint64_t site = site_of(job_, operation)) times[site].push_back(as_real(transfer_time(operation)));
  }
  std::unordered_map<std::uint64_t, Usual> usual;
  for (auto& [site, all] : times) {
    const double middle = quantile(all, 0.4);
    usual[site] = {remembered(usual_, site, middle), middle - quantile(all, 0.1)};
  }

  state.excess_transfers.resize(segment.operations.size());
  for (std::size_t i = 0; i < segment.operations.size(); ++i) {
    const Operation& operation = segment.operations[i];
    if (!fully_measured(operation) || operation.first) continue;
    const Nanos transfer = transfer_time(operation);
    Charge& charge = state.excess_transfers[i];
    if (const std::uint64_t site = site_of(job_, operation)) {
      const Usual& expected = usual.at(site);
      const Nanos excess = transfer - to_nanos(expected.time);
      charge.account = accounts_.open(Account::kGroup, operation.communicator, site);
      // A transfer's time also depends on which rank came last, by up to a third in a ring.
      const bool notable =
          as_real(excess) > std::max({as_real(kSmallestExcess), 4 * expected.noise, expected.time / 3});
      if (notable) charge.amount = excess;
      const Nanos recorded = notable ? excess : std::min(excess, kSmallestExcess - 1);
      if (options_.wants(operation)) {
        Account& group = accounts_[charge.account];
        group.excess.add({.time = operation.visits.back().leave, .size = recorded, .usual = to_nanos(expected.time)});
        group.transfer_excess += Total{charge.amount} * std::ssize(operation.visits);
      }
    }
    // A link that was slow from the start has no history to differ from, so its own excess stands in.
    const Charge trouble = state.trouble[operation.communicator];
    if (slowest[i].amount >= kSmallestExcess && (trouble.amount > 0 || 4 * slowest[i].amount >= charge.amount)) {
      const Nanos least = trouble.amount > 0 ? std::min(slowest[i].amount, std::max<Nanos>(transfer, 0)) : 0;
      charge = {slowest[i].account, std::max(charge.amount, least)};
    } else if (trouble.amount > 0) {
      charge.account = trouble.account;
    }
  }
  return state;
}

}  // namespace nccl_skew
