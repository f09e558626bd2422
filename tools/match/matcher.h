// Matches calls into operations by communicator and sequence, never by time.
#pragma once

#include <map>
#include <optional>

#include "gaps.h"
#include "model/source.h"
#include "util/key_index.h"
#include "wires.h"

namespace nccl_skew {

class Matcher : public Intake {
 public:
  Matcher(const Shard& shard, const std::vector<RawTime>& origins);

  void take(const Call& call) override;
  void take(Index process, const trace::Transfer& transfer) override { wiring_.take(process, transfer); }
  void take(const UnstampedCalls& calls) override { gaps_.take(calls); }
  void end(Index rank) override { just_ended_.push_back(rank); }

  // Takes out the operations that wait for no member, and gives up those last seen before `horizon`. Each goes to
  // every shard that has a call of it, and to its owner.
  std::vector<Operation> settle(Nanos horizon, const Capabilities& sees);

  void regroup();
  // Keeps a finished segment's memory for the next one's calls.
  void recycle(Segment& segment);

  // Whether any kernel has served several operations.
  bool batched() const { return batched_; }
  // Whether any rank's kernels have ended out of the order of their launches.
  bool overlapped() const { return overlapped_; }
  Wiring& wiring() { return wiring_; }
  Gaps& gaps() { return gaps_; }

 private:
  struct Key {
    Index communicator;
    Function function;
    std::int32_t sender;
    std::int32_t receiver;
    std::uint64_t sequence;

    std::uint64_t hash() const {
      return hash_of(std::uint64_t{communicator} << 8 | static_cast<unsigned>(function),
                     static_cast<std::uint64_t>(sender) << 32 | static_cast<std::uint32_t>(receiver), sequence);
    }
  };
  // Who has come to an operation.
  struct Attendance {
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
    std::uint16_t weight = 0;  // the largest, which is that of the member that stamps least
    bool in_gap = false;       // the owner's verdict

    void merge(const Attendance& more);
  };
  struct Notice {
    Key key;
    Attendance attendance;
  };
  struct Pending {
    Key key;
    std::vector<Call> calls;
    Attendance attendance;
    Attendance elsewhere;  // at its owner, while it settles
    std::int32_t last_order = 0;
    bool unsorted = false;
    bool settled = false;
  };

  void note_ended();
  std::size_t awaited(const Key& key) const;
  Pending& pending_of(const Key& key);
  void make_room(std::vector<Call>& calls, std::size_t expected);
  Operation finish(Pending& pending, const Attendance& attendance) const;

  const Shard& shard_;
  const Job& job_;
  const std::vector<RawTime>& origins_;
  Capabilities sees_;  // while it settles
  KeyIndex index_;
  std::vector<Pending> pending_;
  std::map<std::size_t, std::vector<std::vector<Call>>> spare_;  // by capacity
  bool batched_ = false;
  bool overlapped_ = false;
  struct {
    Index rank = kNobody;
    std::uint64_t batch = 0;
    GpuTime stop;
  } last_;  // call with stamps
  std::vector<Index> just_ended_;
  std::vector<bool> ended_;            // by rank
  std::vector<std::size_t> ended_in_;  // by communicator
  Wiring wiring_;
  Gaps gaps_;
};

}  // namespace nccl_skew
