#include "replay.h"

namespace nccl_skew {
namespace {

using Row = Gains::value_type;
constexpr float kUnbounded = 1e30F;

constexpr std::array<Row, 256> kWeights = [] {
  std::array<Row, 256> all{};
  for (std::size_t lanes = 0; lanes < all.size(); ++lanes) {
    for (std::size_t lane = 0; lane < kScenarios; ++lane) all[lanes][lane] = static_cast<float>(lanes >> lane & 1);
  }
  return all;
}();

constexpr Gains kAllUnbounded = [] {
  Gains gains{};
  for (Row& row : gains) row.fill(kUnbounded);
  return gains;
}();

// At -O2 the compiler leaves loops over lanes scalar.
using Quad [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;
constexpr std::size_t kQuad = 4;
Quad& quad(Row& row, std::size_t lane) { return *reinterpret_cast<Quad*>(&row[lane]); }
Quad quad(const Row& row, std::size_t lane) { return *reinterpret_cast<const Quad*>(&row[lane]); }

// The event comes no sooner than the edge's other end allows.
[[gnu::always_inline]] inline void limit(Row& gain, const Row& from, float slack) {
#pragma GCC unroll 2
  for (std::size_t lane = 0; lane < kScenarios; lane += kQuad) {
    const Quad allowed = quad(from, lane) + slack;
    quad(gain, lane) = allowed < quad(gain, lane) ? allowed : quad(gain, lane);
  }
}

[[gnu::always_inline]] inline void limit(Gains& gain, const Gains& from, float slack) {
  for (std::size_t reading = 0; reading < kReadings; ++reading) limit(gain[reading], from[reading], slack);
}

[[gnu::always_inline]] inline void mend(Row& gain, Lanes lanes, float amount) {
#pragma GCC unroll 2
  for (std::size_t lane = 0; lane < kScenarios; lane += kQuad) quad(gain, lane) += quad(kWeights[lanes], lane) * amount;
}

float slack_of(Nanos event, Nanos earlier) { return static_cast<float>(std::max<Nanos>(event - earlier, 0)); }

}  // namespace

// The ring grows while a kernel waits for its operation and its successors go by.
Replay::Slot& Replay::Track::add() {
  constexpr std::size_t kLongestRing = 512;
  while (oldest_pending != next && (find(oldest_pending) == nullptr || find(oldest_pending)->pending == 0))
    ++oldest_pending;
  const std::size_t needed = next - oldest_pending + kReach;
  if (ring.size() < std::min(needed, kLongestRing)) {
    std::vector<Slot> larger(std::max(2 * ring.size(), kReach));
    for (std::uint32_t number = oldest; number != next; ++number) larger[number & (larger.size() - 1)] = *find(number);
    ring = std::move(larger);
  }
  if (next - oldest == ring.size()) ++oldest;
  return ring[next++ & (ring.size() - 1)];
}

// A large job's rings are far larger than the caches, and a rank's turn comes only once in each round of all.
void Replay::Track::ask_for_next() const {
  if (ring.empty()) return;
  hint(run->kernels.data() + (next - run->first));
  for (const std::uint32_t number : {next - 1, next}) {
    for (std::size_t offset = 0; offset < sizeof(Slot); offset += kCacheLine)
      hint(reinterpret_cast<const char*>(&ring[number & (ring.size() - 1)]) + offset);
  }
}

void Replay::pass_gate(const Gate& gate, Slot& slot, std::array<Nanos, kReadings>& starts) {
  Track& other = tracks_[gate.other];
  const std::uint32_t before = std::min(gate.others_kernel, other.next) - 1;
  const Slot* opener = other.find(before) != nullptr ? other.find(before) : other.find(other.oldest);
  if (opener == nullptr) return;
  // Whether it really waited is an inference, which the lower bound does without.
  for (const Reading reading : {kLikely, kUpper}) {
    Row gain = opener->finish_gain[reading];
    limit(gain, slot.ready_gain[reading], slack_of(gate.opened, starts[reading]));
    slot.ready_gain[reading] = gain;
  }
}

// Works out when the rank's kernels are ready, up to this one.
bool Replay::advance(Index rank, std::uint32_t through, bool forced) {
  Track& track = tracks_[rank];
  while (static_cast<std::int32_t>(through - track.next) >= 0) {
    const std::uint32_t number = track.next;
    const Outline::Kernel& kernel = track.run->kernels[number - track.run->first];
    __builtin_prefetch(&kernel + 2);
    if (!forced && track.is_open(number, kernel.edges.awaited)) return false;
    Slot& slot = track.add();
    const Slot* base = kernel.edges.base != 0 ? track.find(number - kernel.edges.base) : nullptr;
    const Slot* awaited = kernel.edges.awaited != 0 ? track.find(number - kernel.edges.awaited) : nullptr;
    const Work& work = kernel.work;
    const float weight = kernel.weight;
    std::array<Nanos, kReadings> starts{};
    slot.ready_gain = base != nullptr || awaited != nullptr ? kAllUnbounded : Gains{};
    for (std::size_t reading = 0; reading < kReadings; ++reading) {
      const Nanos led = base != nullptr ? base->ready[reading] + static_cast<Nanos>(kernel.lead) : 0;
      Nanos start = base != nullptr ? led : awaited != nullptr ? awaited->finish : kernel.arrival;
      if (awaited != nullptr) start = std::max(start, awaited->finish);
      starts[reading] = start = std::min(start, kernel.arrival);
      if (base != nullptr)
        limit(slot.ready_gain[reading], base->ready_gain[reading],
              std::max(weight, base->weight) * slack_of(start, led));
      if (awaited != nullptr)
        limit(slot.ready_gain[reading], awaited->finish_gain[reading],
              std::max(weight, awaited->weight) * slack_of(start, awaited->finish));
    }
    if (!gates_.empty()) {
      if (const auto gate = gates_.find({rank, number & 0x7fffffff}); gate != gates_.end())
        pass_gate(gate->second, slot, starts);
    }
    const Lanes own = work.chore ? mends_->chores : mends_->ranks[rank];
    for (std::size_t reading = 0; reading < kReadings; ++reading) {
      const float hidden = reading == kLikely ? work.likely : reading == kLower ? work.most : 0;
      slot.ready[reading] = work.hidden ? std::min(starts[reading] + static_cast<Nanos>(hidden), kernel.arrival)
                                        : kernel.arrival - static_cast<Nanos>(kernel.age);
      const float length = slack_of(slot.ready[reading], starts[reading]);
      const float excess = reading == kLower                   ? work.sure_excess
                           : reading == kUpper && work.bounded ? length
                                                               : work.excess;
      Row& gain = slot.ready_gain[reading];
      mend(gain, own, weight * std::min(excess, length));
      if (work.role > 0) mend(gain, mends_->roles, weight * std::min(work.role, length));
      if (work.network > 0) mend(gain, mends_->network, weight * std::min(work.network, length));
    }
    slot.finish_gain = slot.ready_gain;
    slot.finish = kernel.finish;
    slot.weight = weight;
    slot.pending = kernel.meetings;
    slot.finished = false;
  }
  return true;
}

Index Replay::find_unready(std::span<const Outline::Member> members, bool forced) {
  constexpr std::size_t kAhead = 3;
  for (std::size_t i = 0, asked = 0; i < members.size(); ++i) {
    const Outline::Member& member = members[i];
    for (; asked < std::min(i + kAhead, members.size()); ++asked) tracks_[members[asked].rank].ask_for_next();
    Track& track = tracks_[member.rank];
    if (!advance(member.rank, member.kernel, forced) ||
        (!forced && track.is_open(member.kernel, track.run->kernels[member.kernel - track.run->first].edges.behind)))
      return member.rank;
  }
  return kNobody;
}

Gains Replay::arrival_gain(Track& track, std::uint32_t number) {
  const Outline::Kernel& kernel = track.run->kernels[number - track.run->first];
  const Slot& slot = *track.find(number);
  const Slot* behind = kernel.edges.behind != 0 ? track.find(number - kernel.edges.behind) : nullptr;
  if (behind == nullptr) return slot.ready_gain;
  const bool queued = kernel.queued || kernel.work.hidden;
  Gains gain = kAllUnbounded;
  limit(gain, behind->finish_gain, queued ? 0 : kernel.weight * slack_of(kernel.arrival, behind->finish));
  for (std::size_t reading = 0; reading < kReadings; ++reading)
    limit(gain[reading], slot.ready_gain[reading],
          queued ? kernel.weight * slack_of(kernel.arrival, slot.ready[reading]) : 0);
  return gain;
}

void Replay::meet(const Outline::Meeting& meeting, std::span<const Outline::Member> members) {
  Gains gain = kAllUnbounded;
  for (const Outline::Member& member : members) {
    Track& track = tracks_[member.rank];
    if (track.find(member.kernel) == nullptr) continue;
    Gains arrival = arrival_gain(track, member.kernel);
    // A link that stays slow needs the time in which it worked while its members waited. That is an estimate, which
    // the upper bound does without.
    if (const float busy = std::min(meeting.delay.head_start, member.wait); busy > 0) {
      for (const Reading reading : {kLikely, kLower})
        mend(arrival[reading], static_cast<Lanes>(~mends_->network), -meeting.weight * busy);
    }
    limit(gain, arrival, meeting.weight * member.wait);
  }
  if (gain[0][0] == kUnbounded) return;
  for (std::size_t reading = 0; reading < kReadings; ++reading) {
    mend(gain[reading], mends_->network, meeting.weight * meeting.delay.network);
    if (reading != kLower) mend(gain[reading], mends_->unseen, meeting.weight * meeting.delay.unseen);
  }
  const auto gain_of = [&](float lag) {
    Gains own = gain;
    for (Row& row : own) mend(row, mends_->network, meeting.weight * lag);
    return own;
  };
  std::pair<Nanos, float> last{kMinTime, 0};  // to leave, and its lag
  for (const Outline::Member& member : members) {
    Slot* slot = tracks_[member.rank].find(member.kernel);
    if (slot == nullptr) continue;
    --slot->pending;
    if (member.slack < 0) continue;
    if (!std::exchange(slot->finished, true)) slot->finish_gain = kAllUnbounded;
    const float slack = meeting.weight * member.slack;
    member.lag == 0 ? limit(slot->finish_gain, gain, slack) : limit(slot->finish_gain, gain_of(member.lag), slack);
    last = std::max(last, {slot->finish - static_cast<Nanos>(member.slack), member.lag});
  }
  if (last.first != kMinTime) limit(saved_, gain_of(last.second), heaviest_ * slack_of(end_, last.first));
}

// In the order of their releases, meetings come after all that they need, unless two hosts' clocks are a little off.
void Replay::walk(const std::vector<Outline>& outlines) {
  struct Part {
    Nanos release;
    std::uint64_t id;
    const Outline::Meeting* meeting;  // null once it is done
    const Outline::Member* members;
  };
  std::vector<Part> parts;
  for (const Outline& outline : outlines) {
    for (const Outline::Meeting& meeting : outline.meetings)
      parts.push_back({meeting.release, meeting.id, &meeting, &outline.members[meeting.first]});
  }
  const auto key = [](const Part& part) { return std::pair(part.release, part.id); };
  std::ranges::sort(parts, {}, key);
  std::vector<Outline::Member> members;
  std::vector<std::size_t> due;
  for (const bool forced : {false, true}) {
    for (std::size_t next = 0; next < parts.size(); ++next) {
      if (next > 0 && key(parts[next]) == key(parts[next - 1])) continue;
      for (due.assign(1, next); !due.empty();) {
        const std::size_t first = due.back();
        due.pop_back();
        if (parts[first].meeting == nullptr) continue;
        members.clear();
        for (std::size_t i = first; i < parts.size() && key(parts[i]) == key(parts[first]); ++i)
          members.insert(members.end(), parts[i].members, parts[i].members + parts[i].meeting->count);
        // The shards' order must decide nothing.
        if (!std::ranges::is_sorted(members, {}, &Outline::Member::rank))
          std::ranges::stable_sort(members, {}, &Outline::Member::rank);
        if (const Index rank = find_unready(members, forced && first == next); rank != kNobody) {
          tracks_[rank].held.push_back(first);
          continue;
        }
        meet(*std::exchange(parts[first].meeting, nullptr), members);
        for (const Outline::Member& member : members) {
          std::vector<std::size_t>& held = tracks_[member.rank].held;
          due.insert(due.end(), held.rbegin(), held.rend());
          held.clear();
        }
      }
    }
  }
}

Gains Replay::run(const std::vector<Outline>& outlines, const Mends& mends) {
  mends_ = &mends;
  gates_.clear();
  end_ = kMinTime;
  heaviest_ = 1;
  for (const Outline& outline : outlines) {
    for (const Gate& gate : outline.gates) gates_[{gate.rank, gate.kernel}] = gate;
    for (const Outline::Run& run : outline.runs) {
      Track& track = tracks_[run.rank];
      if (track.next != run.first) track.oldest = track.next = run.first;
      track.oldest_pending = track.next;
      track.run = &run;
      for (const Outline::Kernel& kernel : run.kernels) {
        end_ = std::max(end_, kernel.finish);
        heaviest_ = std::max(heaviest_, kernel.weight);
      }
    }
  }
  // Gains are kept against what the whole job has gained. A rank that was not seen is taken to have kept up.
  for (Track& track : tracks_) {
    const Row& kept = kWeights[track.run != nullptr ? static_cast<Lanes>(~mends.fresh) : 0];
    for (Slot& slot : track.ring) {
      for (Gains* gains : {&slot.ready_gain, &slot.finish_gain}) {
        for (std::size_t reading = 0; reading < kReadings; ++reading) {
          for (std::size_t lane = 0; lane < kScenarios; ++lane)
            (*gains)[reading][lane] = ((*gains)[reading][lane] - saved_[reading][lane]) * kept[lane];
        }
      }
    }
  }

  saved_ = kAllUnbounded;
  walk(outlines);
  for (Index rank = 0; rank < tracks_.size(); ++rank) {
    const Outline::Run* run = tracks_[rank].run;
    if (run != nullptr) advance(rank, run->first + static_cast<std::uint32_t>(run->kernels.size()) - 1, true);
  }
  for (Track& track : tracks_) {
    track.run = nullptr;
    track.held.clear();
  }
  if (saved_[0][0] == kUnbounded) saved_ = {};
  return saved_;
}

}  // namespace nccl_skew
