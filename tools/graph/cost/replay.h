// Walks the dependency graph again with some edges shortened, and says how much sooner the job would have ended.
//
// It keeps, for each event, its gain: how much sooner than in fact it would have come. That is the least, over its
// edges, of the other end's gain plus the edge's slack, and on top of that what is mended. Several scenarios go in one
// walk. A hidden edge has no known length, so each is read three ways.
//
// An operation in a burst stands for many, so all of its lengths count that many times.
#pragma once

#include <array>

#include "graph/work/work.h"

namespace nccl_skew {

inline constexpr std::size_t kScenarios = 8;
using Lanes = std::uint8_t;  // a bit for each scenario

enum Reading : std::size_t {
  kLikely,
  kLower,  // hidden work is as long as it can be, and only certain excess is mended
  kUpper,  // hidden work takes no time, and work that no twin shows is mended whole
  kReadings,
};
using Gains = std::array<std::array<float, kScenarios>, kReadings>;

// A shard's part of a segment's graph, as it is sent to the leader.
struct Outline {
  struct Kernel {
    Nanos arrival = 0;
    Nanos finish = 0;
    float age = 0;  // from ready to arrival
    Work work;
    Edges edges;
    bool queued = false;
    std::uint16_t meetings = 0;
    float weight = 1;
    float lead = 0;  // of its work, what is done before a wait for the previous kernel
  };
  struct Run {
    Index rank = 0;
    std::uint32_t first = 0;  // its first kernel's number
    std::vector<Kernel> kernels;
  };
  // An operation, or one member's part in it if that did not wait for the others.
  struct Meeting {
    Nanos release = 0;
    std::uint64_t id = 0;
    Delay delay;
    std::uint32_t first = 0;  // of its members here
    std::uint32_t count = 0;
    float weight = 1;
  };
  struct Member {
    Index rank = 0;
    std::uint32_t kernel = 0;
    float wait = 0;
    float slack = 0;  // from its finish to its kernel's; negative if it left before the release
    float lag = 0;    // how much longer a slow link kept it than the last to arrive
  };

  std::vector<Run> runs;
  std::vector<Meeting> meetings;
  std::vector<Member> members;
  std::vector<Gate> gates;
};

// What each scenario mends.
struct Mends {
  std::vector<Lanes> ranks;  // their own excess
  Lanes chores = 0;
  Lanes roles = 0;
  Lanes network = 0;
  Lanes unseen = 0;
  Lanes fresh = 0;  // scenarios that begin with this segment
};

class Replay {
 public:
  explicit Replay(std::size_t ranks) : tracks_(ranks) {}

  // What each scenario gained in this segment.
  Gains run(const std::vector<Outline>& outlines, const Mends& mends);

 private:
  struct Slot {
    Gains ready_gain;
    Gains finish_gain;
    std::array<Nanos, kReadings> ready;
    Nanos finish;
    float weight;
    std::uint16_t pending;  // meetings
    bool finished;
  };
  // One rank's latest kernels.
  struct Track {
    std::vector<Slot> ring;  // by number, modulo its size
    std::uint32_t next = 0;
    std::uint32_t oldest_pending = 0;
    std::uint32_t oldest = 0;
    const Outline::Run* run = nullptr;
    std::vector<std::size_t> held;  // meetings that need one of its finishes first

    Slot* find(std::uint32_t number) {
      return number - oldest < next - oldest ? &ring[number & (ring.size() - 1)] : nullptr;
    }
    Slot& add();
    void ask_for_next() const;
    bool is_open(std::uint32_t number, std::uint8_t back) {
      const Slot* slot = back != 0 ? find(number - back) : nullptr;
      return slot != nullptr && slot->pending > 0 && !slot->finished;
    }
  };

  // Unless `forced`, these two stop at a finish that is not known yet.
  bool advance(Index rank, std::uint32_t through, bool forced);
  Index find_unready(std::span<const Outline::Member> members, bool forced);
  void walk(const std::vector<Outline>& outlines);
  void pass_gate(const Gate& gate, Slot& slot, std::array<Nanos, kReadings>& starts);
  Gains arrival_gain(Track& track, std::uint32_t number);
  void meet(const Outline::Meeting& meeting, std::span<const Outline::Member> members);

  std::vector<Track> tracks_;
  // While it runs.
  const Mends* mends_ = nullptr;
  std::map<std::pair<Index, std::uint32_t>, Gate> gates_;
  Nanos end_ = 0;
  float heaviest_ = 1;
  Gains saved_{};
};

}  // namespace nccl_skew
