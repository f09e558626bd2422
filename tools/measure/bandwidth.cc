// Bus bandwidth is as NCCL's own benchmarks define it: the rate on each rank's busiest wire, had the collective been a
// ring. It is taken from the release on, so waiting for a late rank does not lower it.
#include <fmt/core.h>

#include <map>

#include "meter.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

// A call's size is what one rank gives to an all-gather, or gets from a reduce-scatter.
double bus_bytes(const Capabilities& sees, const Operation& operation, const Outcome& outcome) {
  const double ranks = as_real(operation.size);
  const double bytes = as_real(outcome.back_work.bytes);
  switch (operation.function) {
    case Function::kAllReduce:
      return bytes * 2 * (ranks - 1) / ranks;
    case Function::kAllGather:
      return bytes * (ranks - 1);
    case Function::kReduceScatter:
      return bytes * (ranks - 1) / (sees.exact_sizes ? 1 : ranks);
    default:
      return bytes;
  }
}

// One subject's operations or messages, by kind. It keeps the kinds that move the most.
class Tallies {
 public:
  struct Tally {
    Bandwidth sample;
    Algorithm algorithm = Algorithm::kUnknown;
    Protocol protocol = Protocol::kUnknown;
    double moved = 0;
    Histogram rates;  // bytes a second
  };

  Tally& add(std::uint64_t kind, double bytes, Nanos time) {
    constexpr std::size_t kMostKinds = 16;
    if (all_.size() >= kMostKinds && !all_.contains(kind)) all_.erase(std::ranges::min_element(all_, moved_less));
    Tally& tally = all_[kind];
    tally.moved += bytes;
    tally.rates.add(to_nanos(bytes * as_real(kSecond) / as_real(time)));
    return tally;
  }
  const std::map<std::uint64_t, Tally>& all() const { return all_; }
  void prefetch() const {
    for (const auto& [kind, tally] : all_) nccl_skew::prefetch(tally.rates.buckets());
  }
  auto members() { return std::tie(all_); }
  const std::pair<const std::uint64_t, Tally>& main() const { return *std::ranges::max_element(all_, moved_less); }

 private:
  static bool moved_less(const std::pair<const std::uint64_t, Tally>& a,
                         const std::pair<const std::uint64_t, Tally>& b) {
    return a.second.moved < b.second.moved;
  }
  std::map<std::uint64_t, Tally> all_;
};

// Calls `take` with each subject, its main kind's tally, and that kind's bandwidth beside the other subjects'.
template <class Subject, class Take>
void compare(const std::map<Subject, Tallies>& subjects, Take take) {
  std::map<std::uint64_t, std::vector<Nanos>> rates;
  for (const auto& [subject, tallies] : subjects) {
    for (const auto& [kind, tally] : tallies.all()) rates[kind].push_back(tally.rates.quantile(0.5));
  }
  for (auto& [kind, all] : rates) std::ranges::sort(all);
  for (const auto& [subject, tallies] : subjects) {
    const auto& [kind, tally] = tallies.main();
    const Nanos own = tally.rates.quantile(0.5);
    Bandwidth bandwidth = tally.sample;
    bandwidth.rate = as_real(own);
    if (const auto& all = rates[kind]; all.size() > 1) {
      const std::size_t middle = (all.size() - 1) / 2;
      bandwidth.comparable = as_real(all[all[middle] >= own ? middle + 1 : middle]);
    }
    take(subject, tally, bandwidth);
  }
}

// A communicator is tallied by its owner, and a link by its receiver's shard.
class BandwidthMeter : public Meter {
 public:
  explicit BandwidthMeter(const Shard& shard)
      : workers_(shard.workers()), job_(shard.job()), networked_(job_.communicators.size()) {}

  void observe(const Layout& layout, std::span<const Outcome> outcomes) override {
    const auto& operations = layout.operations();
    // The operations of one kernel share their stamps, so they are taken together, under the largest.
    std::map<std::tuple<Index, Index, std::uint64_t>, std::pair<std::size_t, double>> kernels;
    for (std::size_t i = 0; i < operations.size(); ++i) {
      const Outcome& outcome = outcomes[i];
      if (!layout.owns(operations[i]) || !measurable(operations[i], outcome)) continue;
      if (outcome.back_work.batch_size == 1) {
        add(operations[i], outcome, bus_bytes(layout.sees(), operations[i], outcome));
        continue;
      }
      const std::tuple kernel(operations[i].communicator, outcome.back.rank, outcome.back_work.batch);
      auto& [largest, bytes] = kernels.try_emplace(kernel, i, 0).first->second;
      if (outcome.back_work.bytes > outcomes[largest].back_work.bytes) largest = i;
      bytes += bus_bytes(layout.sees(), operations[i], outcome);
    }
    for (const auto& [key, kernel] : kernels) add(operations[kernel.first], outcomes[kernel.first], kernel.second);

    auto link = links_.end();
    for (const Wire& wire : layout.segment().wires) {
      const Operation& operation = operations[wire.operation];
      networked_[operation.communicator] = 1;
      if (!wire.free || !wire.proves || wire.end <= wire.begin || operation.first || !outcomes[wire.operation].wanted)
        continue;
      if (const Link own = wire.link(); link == links_.end() || link->first != own)
        (link = links_.try_emplace(own).first)->second.prefetch();
      const std::uint64_t kind = hash_of(size_class(wire.bytes), operation.function == Function::kAllToAll);
      link->second.add(kind, as_real(wire.bytes), wire.end - wire.begin).sample = {.function = operation.function,
                                                                                   .bytes = wire.bytes};
    }
  }

  void regroup() override { networked_.resize(job_.communicators.size()); }

  void hand_in() override {
    const std::vector<char> all = workers_.to_leader(networked_);
    for (std::size_t i = 0; i < all.size(); ++i) networked_[i % networked_.size()] |= all[i];
    workers_.hand_in(communicators_);
    workers_.hand_in(links_);
  }

  void read(Measurements& measured) const override {
    Report& report = measured.report;
    for (Index i = 0; i < networked_.size(); ++i) report.communicators[i].networked = networked_[i] != 0;
    compare(communicators_, [&](Index index, const Tallies::Tally& tally, const Bandwidth& bandwidth) {
      CommunicatorRow& row = report.communicators[index];
      // Where a stop is only thread 0's, the transfer's end is unknown.
      if (bandwidth.bytes > 0) row.bus_bandwidth = bandwidth;
      if (tally.algorithm != Algorithm::kUnknown)
        row.algorithm = fmt::format("{} {}", name_of(tally.algorithm), name_of(tally.protocol));
    });
    std::map<Link, Bandwidth> by_link;
    compare(links_,
            [&](const Link& link, const Tallies::Tally&, const Bandwidth& bandwidth) { by_link[link] = bandwidth; });
    for (LinkRow& row : report.links) {
      if (const auto found = by_link.find(row.link); found != by_link.end()) row.bandwidth = found->second;
    }
  }

 private:
  static bool measurable(const Operation& operation, const Outcome& outcome) {
    const bool message = operation.function == Function::kSendRecv && outcome.back.true_stop;
    return outcome.measured && !operation.first && outcome.wanted && outcome.back_work.bytes > 0 &&
           (message || synchronises(operation.function));
  }

  void add(const Operation& operation, const Outcome& outcome, double bytes) {
    const Outcome::Work& work = outcome.back_work;
    const Nanos time = outcome.transfer();
    if (time <= 0) return;
    const std::uint64_t kind = hash_of(operation.function, size_class(work.bytes), operation.size,
                                       job_.communicators[operation.communicator].hosts, outcome.back.true_stop);
    Tallies::Tally& tally = communicators_[operation.communicator].add(kind, bytes, time);
    tally.sample = {.function = operation.function, .bytes = outcome.back.true_stop ? work.bytes : 0};
    tally.algorithm = work.algorithm;
    tally.protocol = work.protocol;
  }

  Workers& workers_;
  const Job& job_;
  std::vector<char> networked_;
  std::map<Index, Tallies> communicators_;
  std::map<Link, Tallies> links_;
};

}  // namespace

std::unique_ptr<Meter> make_bandwidth_meter(const Shard& shard) { return std::make_unique<BandwidthMeter>(shard); }

}  // namespace nccl_skew
