// Matches visits into operations by communicator and sequence, never by time, and deals them out in segments.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "match/wires.h"
#include "model/source.h"

namespace nccl_skew {

class Matcher : public Intake {
 public:
  struct Pacing {
    Nanos horizon;    // an operation is given up as incomplete when a member's record is this much behind the others'
    Nanos write_lag;  // a record may be read this long after its operation ended
    bool prompt;      // segments go as soon as they can be aligned at all
  };
  static constexpr Pacing kAfterwards{120 * kSecond, 3 * kSecond, false};
  // A live reader goes by heartbeats, which vouch for all that ended before them.
  static constexpr Pacing kLive{10 * kSecond, 100 * kMillisecond, true};

  Matcher(const Job& job, const std::vector<RawTime>& origins, Pacing pacing = kAfterwards);

  void take(const Visit& visit) override;
  void take(Index process, trace::Transfer transfer) override;

  // The next segment, if enough has been read: up to `read_to`, or without it, everything.
  std::optional<Segment> next_segment(std::optional<Nanos> read_to);

 private:
  struct Key {
    Index communicator;
    Function function;
    std::int32_t sender;
    std::int32_t receiver;
    std::uint64_t sequence;

    auto operator<=>(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& k) const {
      return hash_of(k.communicator, k.function, k.sender, k.receiver, k.sequence);
    }
  };

  std::size_t expected_visits(const Key& key) const;
  void complete(Operation operation);
  void give_up_before(Nanos time);
  std::size_t segment_length(std::size_t begin, std::size_t end) const;
  std::size_t ripe_length(std::size_t settled, std::optional<Nanos> read_to) const;
  std::size_t extend_over_batches(std::size_t length);
  void mark_first(Operation& operation);

  const Job& job_;
  const std::vector<RawTime>& origins_;
  const Pacing pacing_;
  std::unordered_map<Key, Operation, KeyHash> pending_;
  std::vector<Operation> matched_;
  std::size_t sorted_ = 0;
  Transfers transfers_;
  std::unordered_set<std::uint64_t> kinds_seen_;
};

}  // namespace nccl_skew
