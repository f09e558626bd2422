#include "align/constraints.h"

#include <map>

#include "align/timelines.h"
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
  constexpr std::size_t kFewestWitnesses = 16;
  // How long after the last arrival each operation's first rank left.
  std::map<Index, std::vector<std::pair<Nanos, Operation*>>> slacks;
  for (Operation& operation : segment.operations) {
    const Visit* last = is_barrier(operation) ? last_to_arrive(operation) : nullptr;
    if (last == nullptr || !last->true_stop) continue;
    Nanos first_leave = last->leave;
    for (const Visit& visit : operation.visits) {
      if (visit.usable() && visit.true_stop) first_leave = std::min(first_leave, visit.leave);
    }
    slacks[operation.communicator].emplace_back(first_leave - last->arrival, &operation);
  }
  for (auto& [communicator, operations] : slacks) {
    if (operations.size() < kFewestWitnesses || quantile(operations, 0.25).first < -kMargin) continue;
    const Nanos limit = -kMargin - std::abs(quantile(operations, 0.5).first);
    for (const auto& [slack, operation] : operations) {
      for (Visit& visit : operation->visits) {
        if (slack < limit && visit.usable()) visit.flaw = Flaw::kAcausal;
      }
    }
  }
}

void add_constraints(const Job& job, const Segment& segment, Index reference_host,
                     const std::function<double(Index, GpuTime)>& latest, Causality& causality) {
  const auto arrives_before_finish = [&](const Visit& arriving, const Visit& finishing) {
    if (!arriving.usable() || !finishing.usable() || !finishing.finished_by) return;
    // What CUPTI timed is on the host's clock, and less exact.
    const auto clock = [&](const Visit& v) { return v.kernel_end ? job.ranks[v.rank].host : gpu_clock(job, v.rank); };
    const auto slack = [](const Visit& v) { return v.kernel_end ? kImportedStampError : 0; };
    causality.precedes(clock(arriving), as_real(arriving.arrival) - slack(arriving), clock(finishing),
                       latest(finishing.rank, finishing.finished_by) + slack(finishing));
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
