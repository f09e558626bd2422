// NCCL runs an all-to-all as a kernel full of sends and receives, and announces only those.
#include <map>
#include <set>
#include <unordered_map>

#include "match/screen.h"

namespace nccl_skew {
namespace {

bool is_exchange(const Operation& operation) {
  return operation.function == Function::kSendRecv && is_message(operation.visits.front().function);
}
bool to_self(const Visit& visit) { return is_message(visit.function) && visit.peer == visit.position; }

// Most of the ranks send to at least half of their peers. With two or three ranks a pipeline looks the same, unless
// the kernels also copy to self or NCCL names the call.
bool is_all_to_all(const Job& job, const std::vector<Operation*>& messages) {
  const std::size_t size = job.communicators[messages.front()->communicator].members.size();
  std::map<Index, std::uint64_t> batches;
  std::map<Index, std::set<std::int32_t>> peers;
  bool declared = false;
  for (const Operation* message : messages) {
    for (const Visit& visit : message->visits) {
      if (batches.emplace(visit.rank, visit.batch).first->second != visit.batch) return false;
      if (visit.function == Function::kSend && !to_self(visit)) peers[visit.rank].insert(visit.peer);
      declared = declared || to_self(visit) || (visit.flags & trace::Operation::kPartOfAllToAll) != 0;
    }
  }
  const std::size_t needed = std::max<std::size_t>(size / 2, std::min<std::size_t>(size - 1, 3));
  const auto dense = static_cast<std::size_t>(
      std::count_if(peers.begin(), peers.end(), [&](const auto& p) { return p.second.size() >= needed; }));
  return (declared || size >= 3) && 2 * dense > batches.size();
}

// A kernel is timed by whichever of its messages have usable stamps.
void absorb(Visit& into, const Visit& part) {
  into.bytes += part.bytes;
  into.seen = std::max(into.seen, part.seen);
  if (into.flaw == Flaw::kUnfinished || part.flaw == Flaw::kUnfinished) {
    into.flaw = Flaw::kUnfinished;
  } else if (part.usable()) {
    into.start = into.usable() ? std::min(into.start, part.start) : part.start;
    into.stop = into.usable() ? std::max(into.stop, part.stop) : part.stop;
    into.flaw = Flaw::kNone;
  }
}

Operation merge(const Job& job, const std::vector<Operation*>& messages) {
  Operation merged{messages.front()->communicator, Function::kAllToAll, messages.front()->sequence};
  merged.whole = true;
  std::map<std::int32_t, Visit> visits;
  for (const Operation* message : messages) {
    merged.seen = std::max(merged.seen, message->seen);
    merged.whole = merged.whole && message->whole;
    merged.first = merged.first || message->first;
    for (const Visit& part : message->visits) {
      if (to_self(part)) continue;
      const auto [at, fresh] = visits.emplace(part.position, part);
      if (fresh) at->second.bytes = 0;
      absorb(at->second, part);
    }
  }
  for (auto& [position, visit] : visits) {
    visit.function = Function::kAllToAll;
    visit.all_started = visit.start;  // its messages run in rounds, so a later start is not a late channel
    visit.true_stop = job.imported;
    visit.serial = visit.batch + visit.batch_size - 1;
    visit.signature = hash_of(Function::kAllToAll, job.communicators[visit.communicator].members.size());
    visit.turn = hash_of(job.communicators[visit.communicator].kind, merged.sequence);
    merged.visits.push_back(visit);
  }
  return merged;
}

}  // namespace

void gather_all_to_alls(const Job& job, Segment& segment) {
  auto& operations = segment.operations;
  DisjointSets kernels(operations.size());
  std::unordered_map<std::uint64_t, Index> first_in_batch;
  for (Index i = 0; i < operations.size(); ++i) {
    if (!is_exchange(operations[i])) continue;
    for (const Visit& visit : operations[i].visits) {
      if (visit.paired) kernels.join(i, first_in_batch.emplace(hash_of(visit.rank, visit.batch), i).first->second);
    }
  }
  if (first_in_batch.empty()) return;
  std::map<Index, std::vector<Operation*>> groups;
  for (Index i = 0; i < operations.size(); ++i) {
    if (is_exchange(operations[i])) groups[kernels.find(i)].push_back(&operations[i]);
  }
  std::erase_if(groups,
                [&](const auto& group) { return group.second.size() < 2 || !is_all_to_all(job, group.second); });

  std::vector<Operation> kept;
  std::vector<Index> moved_to(operations.size(), kNobody);
  for (Index i = 0; i < operations.size(); ++i) {
    const auto group = groups.find(kernels.find(i));
    if (group != groups.end() && group->first != i) {
      moved_to[i] = moved_to[group->first];
    } else if (group != groups.end() || !to_self(operations[i].visits.front())) {
      moved_to[i] = static_cast<Index>(kept.size());
      kept.push_back(group != groups.end() ? merge(job, group->second) : std::move(operations[i]));
    }
  }
  operations = std::move(kept);
  for (Wire& wire : segment.wires) wire.operation = moved_to[wire.operation];
  std::erase_if(segment.wires, [](const Wire& wire) { return wire.operation == kNobody; });
  std::stable_sort(segment.wires.begin(), segment.wires.end(),
                   [](const Wire& a, const Wire& b) { return a.operation < b.operation; });
}

}  // namespace nccl_skew
