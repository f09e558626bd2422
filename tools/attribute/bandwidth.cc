// Bus bandwidth is as NCCL's own benchmarks define it: the rate on each rank's busiest wire, had the collective been a
// ring. It is taken from the release on, so waiting for a late rank does not lower it.
#include <fmt/core.h>

#include <map>

#include "attribute/network.h"
#include "attribute/questions.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

// A visit's size is what one rank gives to an all-gather, or gets from a reduce-scatter.
double bus_bytes(const Job& job, const Operation& operation) {
  const double ranks = as_real(operation.visits.size());
  const double bytes = as_real(operation.visits.back().bytes);
  switch (operation.function) {
    case Function::kAllReduce:
      return bytes * 2 * (ranks - 1) / ranks;
    case Function::kAllGather:
      return bytes * (ranks - 1);
    case Function::kReduceScatter:
      return bytes * (ranks - 1) / (job.imported ? ranks : 1);  // PyTorch gives the input's size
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
    if (all_.size() >= kMostKinds && !all_.contains(kind))
      all_.erase(std::min_element(all_.begin(), all_.end(), moved_less));
    Tally& tally = all_[kind];
    tally.moved += bytes;
    tally.rates.add(to_nanos(bytes * as_real(kSecond) / as_real(time)));
    return tally;
  }
  const std::map<std::uint64_t, Tally>& all() const { return all_; }
  const std::pair<const std::uint64_t, Tally>& main() const {
    return *std::max_element(all_.begin(), all_.end(), moved_less);
  }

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
  for (auto& [kind, all] : rates) std::sort(all.begin(), all.end());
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

class BandwidthExaminer : public Examiner {
 public:
  BandwidthExaminer(const Job& job, const Options& options)
      : job_(job), options_(options), networked_(job.communicators.size()) {}

  void observe(const Segment& segment, const Alignment& /*alignment*/) override {
    // The operations of one kernel share their stamps, so they are taken together, under the largest.
    std::map<std::pair<Index, std::uint64_t>, std::pair<const Operation*, double>> kernels;
    for (const Operation& operation : segment.operations) {
      if (!measurable(operation)) continue;
      const Visit& visit = operation.visits.back();
      if (visit.batch_size == 1) {
        add(operation, bus_bytes(job_, operation));
        continue;
      }
      auto& [largest, bytes] = kernels[{visit.rank, visit.batch}];
      if (largest == nullptr || visit.bytes > largest->visits.back().bytes) largest = &operation;
      bytes += bus_bytes(job_, operation);
    }
    for (const auto& [key, kernel] : kernels) add(*kernel.first, kernel.second);

    for (const Wire& wire : segment.wires) {
      const Operation& operation = segment.operations[wire.operation];
      networked_[operation.communicator] = true;
      if (!wire.free || !wire.proves || wire.end <= wire.begin || operation.first || !options_.wants(operation))
        continue;
      const std::uint64_t kind = hash_of(size_class(wire.bytes), operation.function == Function::kAllToAll);
      links_[{wire.from, wire.to, wire.channel}].add(kind, as_real(wire.bytes), wire.end - wire.begin).sample = {
          .function = operation.function, .bytes = wire.bytes};
    }
  }

  void conclude(Report& report) const override {
    for (Index i = 0; i < networked_.size(); ++i) report.communicators[i].networked = networked_[i];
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
  bool measurable(const Operation& operation) const {
    const bool message = operation.function == Function::kSendRecv && operation.visits.back().true_stop;
    return fully_measured(operation) && !operation.first && options_.wants(operation) &&
           operation.visits.back().bytes > 0 && (message || synchronises(operation.function));
  }

  void add(const Operation& operation, double bytes) {
    const Visit& visit = operation.visits.back();
    const Nanos time = transfer_time(operation);
    if (time <= 0) return;
    const std::uint64_t kind = hash_of(operation.function, size_class(visit.bytes), operation.visits.size(),
                                       job_.communicators[operation.communicator].hosts, visit.true_stop);
    Tallies::Tally& tally = communicators_[operation.communicator].add(kind, bytes, time);
    tally.sample = {.function = operation.function, .bytes = visit.true_stop ? visit.bytes : 0};
    tally.algorithm = visit.algorithm;
    tally.protocol = visit.protocol;
  }

  const Job& job_;
  const Options& options_;
  std::vector<bool> networked_;
  std::map<Index, Tallies> communicators_;
  std::map<Link, Tallies> links_;
};

}  // namespace

std::unique_ptr<Examiner> make_bandwidth_examiner(const Job& job, const Options& options) {
  return std::make_unique<BandwidthExaminer>(job, options);
}

}  // namespace nccl_skew
