// Sorts trace files into jobs, from their identity records alone.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/job.h"
#include "read/files.h"

namespace nccl_skew {

inline constexpr std::int32_t kMaxRanks = 1 << 20;

struct Membership {
  Index communicator;
  Index rank;
  std::int32_t position;
};

// One process's trace, and what its own numbers mean in the job.
struct Stream {
  std::string path;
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

// Newest first. Files that cannot be read at all are added to `problems`.
std::vector<RecordedJob> catalog_jobs(const std::vector<InputFile>& files, std::vector<std::string>& problems);

}  // namespace nccl_skew
