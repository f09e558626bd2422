// Holds a large job's acts on disk. They are made step by step for all ranks, and wanted rank by rank for all steps.
#pragma once

#include <filesystem>

#include "nccl_skew/file.h"
#include "sim/history.h"

namespace sim {

class Spool {
 public:
  // The file has no name, so it goes with the process.
  Spool(const std::filesystem::path& directory, int ranks);

  // Moves the acts out of `history`, and forgets its arrivals.
  void take(History& history);
  void take_if_many(History& history);

  // Any number of threads may read at once.
  void read(int rank, std::vector<Act>& acts) const;

 private:
  struct Extent {
    std::uint64_t offset;
    std::size_t bytes;
  };
  void write(std::string& bytes);

  std::filesystem::path directory_;
  nccl_skew::FileDescriptor file_;
  std::uint64_t size_ = 0;
  std::vector<std::vector<Extent>> extents_;  // by rank
};

}  // namespace sim
