#include "attribute/stays.h"

#include <span>

#include "attribute/network.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

// Whether `waiter` cannot finish without `other`. Other waits are possible, since buffers fill.
bool must_wait(const Operation& operation, const Visit& waiter, const Visit& other) {
  switch (operation.function) {
    case Function::kAllToAll:
      return true;
    case Function::kBroadcast:
    case Function::kScatter:
      return other.position == other.peer;
    case Function::kReduce:
    case Function::kGather:
      return waiter.position == waiter.peer;
    case Function::kSendRecv:
      return waiter.function == Function::kRecv;
    default:
      return synchronises(operation.function);
  }
}

// A stay is released by the latest arrival that it needs, or that came before it left.
void release(const Operation& operation, std::span<Stay> stays, Index first) {
  std::vector<Index> order(stays.size());
  std::iota(order.begin(), order.end(), 0);
  const auto arrival = [&](Index i) { return stays[i].visit->arrival; };
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return std::pair(arrival(a), a) < std::pair(arrival(b), b); });
  const auto root = std::find_if(order.begin(), order.end(),
                                 [&](Index i) { return stays[i].visit->position == stays[i].visit->peer; });
  for (Stay& stay : stays) {
    Visit& visit = *stay.visit;
    auto latest = std::partition_point(order.begin(), order.end(),
                                       [&](Index i) { return arrival(i) <= std::max(visit.leave, visit.arrival); }) -
                  1;
    if (root != order.end() && root > latest && must_wait(operation, visit, *stays[*root].visit)) latest = root;
    if (must_wait(operation, visit, *stays[order.back()].visit)) latest = order.end() - 1;
    if (arrival(*latest) <= visit.arrival) continue;
    visit.release = arrival(*latest);
    stay.releaser = first + *latest;
  }
}

std::uint64_t kind_of(const Operation& operation) {
  return hash_of(operation.communicator, operation.visits.front().signature);
}

// In a tree the root stops when the upward half is done, and the way down takes about as long. The way up is short
// when a rank near the root comes last, so it is taken from the slower operations of each kind.
std::unordered_map<std::uint64_t, Nanos> downward_times(const Segment& segment) {
  std::unordered_map<std::uint64_t, std::vector<Nanos>> upward;
  for (const Operation& operation : segment.operations) {
    if (synchronises(operation.function) && !operation.visits.front().true_stop && fully_measured(operation)) {
      upward[kind_of(operation)].push_back(transfer_time(operation));
    }
  }
  std::unordered_map<std::uint64_t, Nanos> times;
  for (auto& [kind, all] : upward) times[kind] = std::max<Nanos>(quantile(all, 0.9), 0);
  return times;
}

void settle_finishes(const Operation& operation, Nanos downward, std::span<Stay> stays) {
  constexpr double kSlowBytesPerNanosecond = 10;
  constexpr Nanos kLatency = 20 * kMicrosecond;
  Nanos last_stop = std::numeric_limits<Nanos>::min();
  for (const Stay& stay : stays) last_stop = std::max(last_stop, stay.visit->leave);
  const bool tree = synchronises(operation.function);
  for (Stay& stay : stays) {
    const Visit& visit = *stay.visit;
    if (visit.true_stop) continue;
    stay.finish = std::max(tree ? last_stop : visit.leave, visit.release);
    stay.hidden = kLatency + std::max(downward, to_nanos(as_real(visit.bytes) / kSlowBytesPerNanosecond));
  }
}

}  // namespace

bool comparable(const Operation& operation) {
  const auto& visits = operation.visits;
  return !operation.mismatched && visits.size() >= 2 &&
         std::all_of(visits.begin(), visits.end(), [](const Visit& v) { return v.usable(); });
}

std::vector<Stay> list_stays(Segment& segment) {
  std::vector<Stay> stays;
  const auto downward = downward_times(segment);
  auto wire = segment.wires.begin();
  for (Index index = 0; index < segment.operations.size(); ++index) {
    Operation& operation = segment.operations[index];
    const auto first = static_cast<Index>(stays.size());
    for (Visit& visit : operation.visits) {
      visit.release = visit.arrival;
      if (visit.usable()) stays.push_back({.visit = &visit, .operation = index, .finish = visit.leave});
    }
    const std::span own = std::span(stays).subspan(first);
    if (comparable(operation)) release(operation, own, first);
    settle_finishes(operation, downward.contains(kind_of(operation)) ? downward.at(kind_of(operation)) : 0, own);
    Nanos first_finish = std::numeric_limits<Nanos>::max();
    for (const Stay& stay : own) first_finish = std::min(first_finish, stay.finish);
    for (Stay& stay : own) stay.lag = synchronises(operation.function) ? stay.finish - first_finish : 0;
    // A receive cannot have finished before its data came.
    for (; wire != segment.wires.end() && wire->operation == index; ++wire) {
      if (operation.function == Function::kSendRecv && !own.empty() && own.back().visit->rank == wire->to &&
          !own.back().visit->true_stop) {
        own.back().finish = std::max(own.back().finish, wire->end);
      }
    }
  }
  return stays;
}

std::vector<Index> by_arrival(const std::vector<Stay>& stays) {
  std::vector<std::pair<Nanos, Index>> keyed;
  keyed.reserve(stays.size());
  for (Index i = 0; i < stays.size(); ++i) keyed.emplace_back(stays[i].visit->arrival, i);
  std::sort(keyed.begin(), keyed.end());
  std::vector<Index> order;
  order.reserve(keyed.size());
  for (const auto& [arrival, index] : keyed) order.push_back(index);
  return order;
}

}  // namespace nccl_skew
