// Matches visits into operations by communicator and sequence, never by time.
#pragma once

#include <optional>
#include <unordered_map>

#include "match/wires.h"
#include "model/source.h"

namespace nccl_skew {

class Matcher : public Intake {
 public:
  Matcher(const Shard& shard, const std::vector<RawTime>& origins);

  void take(const Visit& visit) override;
  void take(Index process, const trace::Transfer& transfer) override { wiring_.take(process, transfer); }
  void end(Index rank) override { just_ended_.push_back(rank); }

  // Takes out the operations that wait for no member, and gives up those last seen before `horizon`. Each goes to
  // every shard that has a visit of it, and to its steward.
  std::vector<Operation> settle(Nanos horizon);

  Wiring& wiring() { return wiring_; }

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
    std::size_t operator()(const Key& k) const noexcept {
      return hash_of(std::uint64_t{k.communicator} << 8 | static_cast<unsigned>(k.function),
                     static_cast<std::uint64_t>(k.sender) << 32 ^ static_cast<std::uint32_t>(k.receiver), k.sequence);
    }
  };
  // Who has come to an operation.
  struct Roll {
    std::uint32_t size = 0;
    std::uint32_t ended = 0;  // of those, the ranks whose traces have
    Nanos seen = kMinTime;
    std::uint64_t least_bytes = UINT64_MAX;
    std::uint64_t most_bytes = 0;
    bool unfinished = false;
    Algorithm algorithm = Algorithm::kUnknown;  // these are of the first
    std::int32_t order = INT32_MAX;
    Index rank = 0;
    std::uint64_t serial = 0;

    void merge(const Roll& more);
  };
  struct Call {
    Key key;
    Roll roll;
  };
  struct Pending {
    std::vector<Visit> visits;
    Roll roll;
    Roll elsewhere;  // at its steward, while it settles
  };

  void note_ended();
  std::size_t awaited(const Key& key) const;
  Operation finish(const Key& key, const Roll& roll, std::vector<Visit> visits) const;

  const Shard& shard_;
  const Job& job_;
  const std::vector<RawTime>& origins_;
  std::unordered_map<Key, Pending, KeyHash> pending_;
  std::vector<Index> just_ended_;
  std::vector<bool> ended_;            // by rank
  std::vector<std::size_t> ended_in_;  // by communicator
  Wiring wiring_;
};

}  // namespace nccl_skew
