#include "align/constraints.h"

#include <map>

#include "model/proof.h"

namespace nccl_skew {
namespace {

bool is_barrier(const Operation& operation) { return synchronises(operation.function) && !operation.mismatched; }

const Visit* last_to_arrive(const Operation& operation) {
  const Visit* last = nullptr;
  for (const Visit& visit : operation.visits) {
    if (visit.usable() && (last == nullptr || visit.arrival > last->arrival)) last = &visit;
  }
  return last;
}

// Every pair of members would be quadratic. So each communicator gets two hubs that all members are compared with:
// a GPU of the reference host, for short paths, and the one that is last most often, whose edges are the tightest.
std::map<Index, std::array<Index, 2>> choose_hubs(const Job& job, const Segment& segment, Index reference_host) {
  std::map<Index, std::map<Index, int>> times_last;
  for (const Operation& operation : segment.operations) {
    if (const Visit* last = is_barrier(operation) ? last_to_arrive(operation) : nullptr)
      ++times_last[operation.communicator][last->rank];
  }
  std::map<Index, std::array<Index, 2>> hubs;
  for (const auto& [communicator, counts] : times_last) {
    const Index often_last = std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) {
                               return a.second < b.second;
                             })->first;
    const auto& members = job.communicators[communicator].members;
    const auto near = std::find_if(members.begin(), members.end(),
                                   [&](Index r) { return r != kNobody && job.ranks[r].host == reference_host; });
    hubs[communicator] = {often_last, near != members.end() ? *near : often_last};
  }
  return hubs;
}

}  // namespace

void set_aside_acausal(Segment& segment) {
  constexpr Nanos kMargin = 20 * kMicrosecond;
  struct Tally {
    std::size_t all = 0;
    std::vector<Operation*> impossible;
  };
  std::map<Index, Tally> tallies;
  for (Operation& operation : segment.operations) {
    const Visit* last = is_barrier(operation) ? last_to_arrive(operation) : nullptr;
    if (last == nullptr) continue;
    Tally& tally = tallies[operation.communicator];
    ++tally.all;
    if (std::any_of(operation.visits.begin(), operation.visits.end(),
                    [&](const Visit& v) { return v.usable() && v.true_stop && v.leave + kMargin < last->arrival; })) {
      tally.impossible.push_back(&operation);
    }
  }
  for (const auto& [communicator, tally] : tallies) {
    if (tally.impossible.size() * 4 > tally.all) continue;
    for (Operation* operation : tally.impossible) {
      for (Visit& visit : operation->visits) {
        if (visit.usable()) visit.flaw = Flaw::kAcausal;
      }
    }
  }
}

void add_constraints(const Job& job, const Segment& segment, Index reference_host,
                     const std::function<double(Index, GpuTime)>& latest, Causality& causality) {
  const auto arrives_before_finish = [&](const Visit& arriving, const Visit& finishing) {
    if (!arriving.usable() || !finishing.usable() || !finishing.finished_by) return;
    causality.precedes(gpu_clock(job, arriving.rank), as_real(arriving.arrival), gpu_clock(job, finishing.rank),
                       latest(finishing.rank, finishing.finished_by));
  };
  const auto hubs = choose_hubs(job, segment, reference_host);
  for (const Operation& operation : segment.operations) {
    const auto& visits = operation.visits;
    if (operation.function == Function::kSendRecv && visits.size() == 2 && visits[0].function == Function::kSend &&
        !operation.mismatched) {
      if (visits[0].bytes > 0 || job.imported) arrives_before_finish(visits[0], visits[1]);
    }
    if (!is_barrier(operation) || !hubs.contains(operation.communicator)) continue;
    const auto& [first, second] = hubs.at(operation.communicator);
    for (const Visit& hub : visits) {
      if (hub.rank != first && hub.rank != second) continue;
      for (const Visit& visit : visits) {
        arrives_before_finish(hub, visit);
        arrives_before_finish(visit, hub);
      }
    }
  }
  for (const Wire& wire : segment.wires) {
    if (wire.proves)
      causality.precedes(job.ranks[wire.from].host, as_real(wire.begin), job.ranks[wire.to].host, as_real(wire.end));
  }
}

}  // namespace nccl_skew
