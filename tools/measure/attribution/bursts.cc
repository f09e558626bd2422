#include "bursts.h"

#include <bit>
#include <utility>

namespace nccl_skew {
namespace {

constexpr std::size_t kMostPauses = 4096;   // of one communicator
constexpr std::size_t kMostWitnessed = 32;  // communicators of one rank; its first ones are those that last
constexpr std::size_t kMostGaps = 1 << 16;

bool is_alike(Nanos pause, Nanos wait) { return pause >= wait / 2 && pause / 2 <= wait; }

std::uint64_t octave_of(const trace::Pause& pause) {
  return std::bit_floor(static_cast<std::uint64_t>(pause.excess_ns));
}

const UnseenPauses& worse(const UnseenPauses& a, const UnseenPauses& b) {
  return std::tie(a.total, a.count, a.longest_at) < std::tie(b.total, b.count, b.longest_at) ? b : a;
}

}  // namespace

Bursts::Bursts(const Shard& shard, const Options& options, const std::vector<RawTime>& origins)
    : shard_(shard), options_(options), origins_(origins) {
  regroup();
}

void Bursts::regroup() {
  witnessed_.clear();
  for (Index index = 0; index < shard_.job().communicators.size(); ++index) {
    const auto& members = shard_.job().communicators[index].members;
    const auto first = std::ranges::find_if(members, [](Index rank) { return rank != kNobody; });
    if (first != members.end() && shard_.has(*first) && witnessed_.count(*first) < kMostWitnessed)
      witnessed_.emplace(*first, index);
  }
}

Nanos Bursts::time_of(Index rank, RawTime time) const {
  return to_nanos(as_real(time - origins_[shard_.job().ranks[rank].host]));
}

void Bursts::note(UnseenPauses& unseen, const Witness& witness, const Pause& pause) const {
  if ((witness.met & octave_of(pause)) != 0) return;
  ++unseen.count;
  unseen.total += pause.excess_ns;
  if (pause.excess_ns <= unseen.longest) return;
  unseen.longest = pause.excess_ns;
  unseen.longest_at = time_of(witness.rank, pause.begin);
}

void Bursts::take(const std::vector<BurstGap>& gaps, std::vector<Telemetry>& telemetry) {
  for (const BurstGap& gap : gaps) {
    if (options_.wants_time(gap.time.end)) gaps_.push_back(gap);
  }
  std::erase_if(telemetry, [&](const Telemetry& item) {
    const auto* pause = std::get_if<trace::Pause>(&item.record);
    if (pause == nullptr) return false;
    const Index rank = item.rank_of(pause->gpu);
    if (rank == kNobody || pause->excess_ns <= 0 || !options_.wants_time(time_of(rank, pause->end))) return true;
    for (auto [at, end] = witnessed_.equal_range(rank); at != end; ++at) {
      Witness& witness = witnesses_.try_emplace(at->second, Witness{rank}).first->second;
      witness.pauses.push_back({*pause});
      if (witness.pauses.size() <= kMostPauses) continue;
      note(witness.unseen, witness, witness.pauses.front());
      witness.pauses.pop_front();
    }
    return true;
  });
}

void Bursts::stretch_over_tail(const Layout& layout, Nanos end) const {
  std::uint64_t tail = 0;
  std::uint64_t stood_for = 0;
  for (const BurstGap& gap : gaps_) tail += gap.time.end > end ? gap.calls : 0;
  for (const Operation& operation : layout.operations())
    stood_for += layout.owns(operation) ? static_cast<std::uint64_t>(operation.weight) : 0;
  tail = layout.workers().reduce(tail, std::plus());
  stood_for = layout.workers().reduce(stood_for, std::plus());
  for (Operation& operation : layout.operations()) {
    if (!operation.first) operation.weight *= static_cast<float>(1 + as_real(tail) / as_real(stood_for));
  }
}

// The waits that a pause goes with. It also marks the pauses that lie within a burst.
std::vector<Bursts::Stall> Bursts::find_stalls(const Layout& layout, std::span<const Outcome> outcomes,
                                               Index communicator, Witness& witness) {
  const auto pause_at = [&](RawTime time) -> Pause* {
    const auto pause = std::ranges::lower_bound(witness.pauses, time, {}, &Pause::end);
    return pause != witness.pauses.end() && pause->begin <= time ? &*pause : nullptr;
  };
  std::vector<Stall> stalls;
  RawTime previous;
  for (const auto& [call, serial, index] : layout.calls_of(witness.rank)) {
    const RawTime before = std::exchange(previous, call->enqueued);
    if (call->follows_hole || !layout.operations()[index].in_burst) continue;
    if (Pause* pause = before ? pause_at(before + (call->enqueued - before) / 2) : nullptr) {
      pause->in_burst = true;
      witness.met |= octave_of(*pause);
    }
    const Outcome& outcome = outcomes[index];
    if (call->communicator != communicator || !outcome.comparable) continue;
    const Nanos size = outcome.last_to_arrive.time - outcome.first_arrival;
    if (const Pause* pause = pause_at(call->seen - size / 2); pause != nullptr && is_alike(pause->excess_ns, size))
      stalls.push_back({index, size});
  }
  return stalls;
}

// The largest first: those of about one size share the pauses of that size since they were last shared out.
void Bursts::weigh_stalls(Witness& witness, std::vector<Stall>& stalls, Nanos until,
                          std::vector<float>& weights) const {
  std::ranges::sort(stalls, std::greater(), &Stall::size);
  for (auto first = stalls.begin(); first != stalls.end();) {
    const auto end = std::find_if(first, stalls.end(), [&](const Stall& s) { return s.size < first->size / 2; });
    const Nanos size = first[(end - first) / 2].size;
    std::ptrdiff_t in_bursts = 0;
    const std::size_t pauses = std::erase_if(witness.pauses, [&](const Pause& pause) {
      const bool shared = is_alike(pause.excess_ns, size) && time_of(witness.rank, pause.begin) <= until;
      in_bursts += shared && pause.in_burst ? 1 : 0;
      return shared;
    });
    // If most that bursts met kept nobody waiting, the job was idle in most of the others too.
    const std::ptrdiff_t met = in_bursts > 2 * (end - first) ? in_bursts : end - first;
    const float weight = std::max(static_cast<float>(pauses) / static_cast<float>(met), 1.0F);
    for (; first != end; ++first) weights[first->operation] = weight;
  }
}

void Bursts::weigh(const Layout& layout, std::span<const Outcome> outcomes, bool last) {
  auto& operations = layout.operations();
  const Nanos end = weighed_to_ = span_of(layout).end;
  if (last) stretch_over_tail(layout, end);
  if (!layout.workers().any(std::ranges::any_of(operations, &Operation::in_burst))) return;

  std::vector<float> weights(operations.size());
  for (auto& [communicator, witness] : witnesses_) {
    std::vector<Stall> stalls = find_stalls(layout, outcomes, communicator, witness);
    weigh_stalls(witness, stalls, last ? kMaxTime : end, weights);
  }
  layout.agree(weights, [](float& into, float more) { into = std::max(into, more); });
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (weights[i] > 0) operations[i].weight = weights[i];
  }
}

std::vector<BurstGap> Bursts::take_gaps(bool all) {
  const auto rest = std::stable_partition(gaps_.begin(), gaps_.end(), [&](const BurstGap& gap) {
    return all || gaps_.size() > kMostGaps || gap.time.end <= weighed_to_;
  });
  std::vector<BurstGap> taken(gaps_.begin(), rest);
  gaps_.erase(gaps_.begin(), rest);
  return taken;
}

void Bursts::forget_before(Nanos time) {
  for (auto& entry : witnesses_) {
    Witness& witness = entry.second;
    std::erase_if(witness.pauses, [&](const Pause& pause) { return time_of(witness.rank, pause.end) < time; });
    witness.unseen = {};
  }
}

void Bursts::hand_in() { handed_in_ = shard_.workers().reduce(unseen_here(), worse); }

// A communicator that was not used has stood for none, and says nothing.
UnseenPauses Bursts::unseen_here() const {
  UnseenPauses worst;
  for (auto at = witnessed_.begin(); at != witnessed_.end();) {
    std::optional<UnseenPauses> least;
    for (const auto end = witnessed_.upper_bound(at->first); at != end; ++at) {
      const auto witness = witnesses_.find(at->second);
      if (witness == witnesses_.end()) continue;
      UnseenPauses own = witness->second.unseen;
      for (const Pause& pause : witness->second.pauses) note(own, witness->second, pause);
      if (!least || own.total < least->total) least = own;
    }
    worst = worse(worst, least.value_or(UnseenPauses{}));
  }
  return worst;
}

}  // namespace nccl_skew
