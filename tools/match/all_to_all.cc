// NCCL runs an all-to-all as a kernel full of sends and receives, and announces only those. A communicator's owner
// recognises them, and each shard merges its own calls.
#include <array>
#include <map>
#include <set>

#include "screen.h"
#include "util/key_index.h"

namespace nccl_skew {
namespace {

bool to_self(const Call& call) { return is_message(call.function) && call.peer == call.position; }

// A send or a receive, as far as the owner needs it.
struct Side {
  bool present = false;
  bool paired = false;
  bool to_self = false;
  bool named = false;  // NCCL says that it is part of an all-to-all
  Index rank = 0;
  std::int32_t position = 0;
  std::int32_t peer = 0;
  std::uint64_t batch = 0;
};
using Sides = std::array<Side, 2>;

struct Fate {
  bool dropped = false;
  std::optional<Operation> merged_into;  // without calls
};

// Most of the ranks send to at least half of their peers. With two or three ranks a pipeline looks the same, unless
// the kernels also copy to self or NCCL names the call.
bool is_all_to_all(std::size_t size, const std::vector<Index>& messages, const std::vector<Sides>& sides) {
  std::map<Index, std::uint64_t> batches;
  std::map<Index, std::set<std::int32_t>> peers;
  bool declared = false;
  for (const Index message : messages) {
    for (const Side& side : sides[message]) {
      if (!side.present) continue;
      if (batches.emplace(side.rank, side.batch).first->second != side.batch) return false;
      declared = declared || side.to_self || side.named;
    }
    if (const Side& send = sides[message][0]; send.present && !send.to_self) peers[send.rank].insert(send.peer);
  }
  const std::size_t needed = std::max<std::size_t>(size / 2, std::min<std::size_t>(size - 1, 3));
  const auto dense =
      static_cast<std::size_t>(std::ranges::count_if(peers, [&](const auto& p) { return p.second.size() >= needed; }));
  return (declared || size >= 3) && 2 * dense > batches.size();
}

Operation describe_merged(const std::vector<Operation>& operations, const std::vector<Index>& messages,
                          const std::vector<Sides>& sides) {
  const Operation& first = operations[messages.front()];
  Operation merged{.communicator = first.communicator,
                   .function = Function::kAllToAll,
                   .sequence = first.sequence,
                   .seen = first.seen,
                   .whole = true};
  std::map<std::int32_t, const Side*> members;
  for (const Index message : messages) {
    merged.seen = std::max(merged.seen, operations[message].seen);
    merged.whole = merged.whole && operations[message].whole;
    merged.first = merged.first || operations[message].first;
    for (const Side& side : sides[message]) {
      if (side.present && !side.to_self) members.emplace(side.position, &side);
    }
  }
  merged.size = static_cast<std::uint32_t>(members.size());
  merged.first_rank = members.begin()->second->rank;
  merged.first_serial = members.begin()->second->batch;
  return merged;
}

std::vector<Fate> decide(const Layout& layout, const std::vector<Sides>& sides) {
  const auto& operations = layout.operations();
  std::vector<Fate> fates(operations.size());
  DisjointSets kernels(operations.size());
  Keyed<Index> first_in_batch;
  std::vector<Index> paired;
  for (Index i = 0; i < operations.size(); ++i) {
    if (!layout.owns(operations[i])) continue;
    for (const Side& side : sides[i]) {
      fates[i].dropped = fates[i].dropped || side.to_self;
      if (!side.paired) continue;
      kernels.join(i, first_in_batch.at(hash_of(operations[i].communicator, side.rank, side.batch), i));
    }
    if (sides[i][0].paired || sides[i][1].paired) paired.push_back(i);
  }
  std::map<Index, std::vector<Index>> groups;
  for (const Index i : paired) groups[kernels.find(i)].push_back(i);
  for (const auto& [first, messages] : groups) {
    const std::size_t size = layout.job().communicators[operations[first].communicator].members.size();
    if (messages.size() < 2 || !is_all_to_all(size, messages, sides)) continue;
    const Operation merged = describe_merged(operations, messages, sides);
    for (const Index message : messages) fates[message] = {false, merged};
  }
  return fates;
}

// A kernel is timed by whichever of its messages have usable stamps.
void absorb(Call& into, const Call& part) {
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

void finish_merged(const Job& job, const Capabilities& sees, Operation& merged) {
  for (Call& call : merged.calls) {
    call.function = Function::kAllToAll;
    call.all_started = call.start;  // its messages run in rounds, so a later start is not a late channel
    call.true_stop = sees.true_stops;
    call.serial = call.batch + call.batch_size - 1;
    call.signature = hash_of(Function::kAllToAll, job.communicators[call.communicator].members.size());
    call.turn = hash_of(job.communicators[call.communicator].kind, merged.sequence);
  }
  merged.sort_calls();
}

void carry_out(const Job& job, std::vector<Fate> fates, Segment& segment) {
  std::vector<Operation> kept;
  std::vector<Index> moved_to(fates.size(), kNobody);
  KeyIndex merges;
  std::vector<Index> merged;  // in `kept`
  KeyIndex members;
  std::vector<Index> refs;  // in their merged operation
  for (Index i = 0; i < fates.size(); ++i) {
    if (fates[i].dropped) continue;
    moved_to[i] = static_cast<Index>(kept.size());
    if (!fates[i].merged_into) {
      kept.push_back(std::move(segment.operations[i]));
      continue;
    }
    const auto [merge, fresh] = merges.add(fates[i].merged_into->id());
    if (fresh) {
      merged.push_back(moved_to[i]);
      kept.push_back(std::move(*fates[i].merged_into));
    }
    auto& calls = kept[moved_to[i] = merged[merge]].calls;
    for (const Call& part : segment.operations[i].calls) {
      if (to_self(part)) continue;
      const auto [member, first] = members.add(std::uint64_t{merge} << 32 | part.rank);
      if (first) {
        refs.push_back(static_cast<Index>(calls.size()));
        calls.emplace_back(part).bytes = 0;
      }
      absorb(calls[refs[member]], part);
    }
  }
  for (const Index index : merged) finish_merged(job, segment.sees, kept[index]);

  segment.operations = std::move(kept);
  for (Wire& wire : segment.wires) wire.operation = moved_to[wire.operation];
  std::erase_if(segment.wires, [](const Wire& wire) { return wire.operation == kNobody; });
  group_by_communicator(segment);
}

}  // namespace

void gather_all_to_alls(Layout& layout) {
  const auto& operations = layout.operations();
  const bool any_paired = std::ranges::any_of(operations, [](const Operation& operation) {
    return operation.function == Function::kSendRecv && std::ranges::any_of(operation.calls, &Call::paired);
  });
  if (!layout.workers().any(any_paired)) return;

  std::vector<Sides> sides(operations.size());
  for (Index i = 0; i < operations.size(); ++i) {
    for (const Call& call : operations[i].calls) {
      if (!is_message(call.function)) break;
      sides[i][call.order()] = {
          true,      call.paired,   to_self(call), (call.flags & trace::Operation::kPartOfAllToAll) != 0,
          call.rank, call.position, call.peer,     call.batch};
    }
  }
  layout.collect(sides, [](Sides& into, const Sides& more) {
    for (std::size_t i = 0; i < into.size(); ++i) into[i] = more[i].present ? more[i] : into[i];
  });
  std::vector<Fate> fates = decide(layout, sides);
  layout.spread(fates);
  carry_out(layout.job(), std::move(fates), layout.segment());
  layout = Layout(layout.shard(), layout.segment());
}

}  // namespace nccl_skew
