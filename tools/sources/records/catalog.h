// Sorts processes into jobs, from their identity records alone.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/job.h"

namespace nccl_skew {

struct Membership {
  Index communicator;
  Index rank;
  std::int32_t position;
  RawTime waits_since;  // these two are for a communicator that is forming
  RawTime gave_up;
};

// What a process says of itself.
struct Identity {
  std::uint64_t stream = 0;
  trace::Process process;
  std::map<std::uint32_t, trace::Gpu> gpus;
  std::map<std::uint32_t, trace::Communicator> communicators;  // by their own index
  std::map<std::uint32_t, RawTime> gave_up;                    // likewise

  // A rendezvous that has not met stands among the communicators, with this added to its index.
  static constexpr std::uint32_t kFormingIndex = 1U << 31;

  // Keeps the records that name a process, GPU, communicator or rendezvous, and says whether the communicators
  // changed. Repeats are harmless.
  bool take(const trace::Record& record);
  static std::int32_t size_claimed(const trace::Record& record);
};

// One process's trace, and what its own numbers mean in the job.
struct Stream {
  std::uint64_t id = 0;
  Index host = 0;
  std::int64_t pid = 0;
  std::map<std::uint32_t, Index> ranks;  // by GPU
  std::map<std::uint32_t, Membership> memberships;
};

struct RecordedJob {
  Job job;
  std::string label;  // the scheduler's id, which restarts and replicas share
  std::vector<Stream> streams;
};

// Newest first. An identity with no communicator is in no job.
std::vector<RecordedJob> catalog_jobs(const std::vector<Identity>& identities);

}  // namespace nccl_skew
