// Sorts processes into jobs, from their identity records alone.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/job.h"

namespace nccl_skew {

inline constexpr std::int32_t kMaxRanks = 1 << 20;

struct Membership {
  Index communicator;
  Index rank;
  std::int32_t position;
};

// What a process says of itself.
struct Identity {
  std::uint64_t stream = 0;
  trace::Process process;
  std::map<std::uint32_t, trace::Gpu> gpus;
  std::map<std::uint32_t, trace::Communicator> communicators;  // by their own index

  // Keeps the records that name a process, GPU or communicator. Repeats are harmless.
  void take(const trace::Record& record);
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
