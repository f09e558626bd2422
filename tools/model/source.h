// Where a job's records come from: our own traces, or another tool's.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rank_status.h"
#include "segment.h"
#include "skipped.h"

namespace nccl_skew {

struct UnstampedCalls {
  Index rank = 0;
  Index communicator = 0;
  std::int32_t position = 0;
  trace::Tally tally;
};

class Intake {
 public:
  virtual ~Intake() = default;
  virtual void take(const Call& call) = 0;
  virtual void take(Index process, const trace::Transfer& transfer) = 0;
  virtual void take(const UnstampedCalls& /*calls*/) {}
  // Nothing more will come of this rank, so no operation need wait for it.
  virtual void end(Index /*rank*/) {}
};

// What the source knows to be missing, and how far each rank came.
struct Losses {
  std::uint64_t dropped_records = 0;
  std::uint64_t unmatched = 0;  // operations that were left out, because matching them would have been a guess
  std::vector<std::string> warnings;
  std::vector<RankStatus> statuses;  // by rank; empty if the source sees no unfinished operations
  std::vector<UtcMark> utc;
  Skipped skipped;
  std::uint64_t hidden_broadcasts = 0;  // of one process
};

class Shard;
class Transport;

// Who can read what, of a source that can be read in parts.
struct Readers {
  std::vector<Index> processes;  // by host
  Transport* transport = nullptr;
};

class Source {
 public:
  virtual ~Source() = default;
  virtual const Job& job() const = 0;
  // Of what the last `advance` gave. All parts must say the same.
  virtual Capabilities capabilities() const = 0;

  // Reads a little further in every rank's records, and says how far from the job's start it has come, by each
  // host's `origins`. Nothing at the end.
  virtual std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) = 0;

  // Complete once everything has been read.
  virtual Losses losses() const = 0;

  // If it has these, each shard can read its own `part`. Parts advance together, and the leader's has all the losses.
  virtual const Readers* readers() const { return nullptr; }
  virtual std::unique_ptr<Source> part(const Shard& /*shard*/) const { return nullptr; }
};

}  // namespace nccl_skew
