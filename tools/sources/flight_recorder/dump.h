// One rank's dump, reduced to its unfinished calls and the last few before them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "sources/pytorch/pytorch.h"

namespace nccl_skew::flight_recorder {

struct Entry {
  std::uint64_t order = 0;     // among the rank's calls; those of a batch are equal
  std::uint64_t sequence = 0;  // among the group's collectives, whatever their function
  Function function = Function::kUnknown;
  std::int32_t peer = -1;  // within the group
  bool started = false;
  bool finished = false;
  std::optional<std::uint64_t> bytes;  // if all members must give the same
  std::string type;
  std::string site;  // of the call, in the user's own code
  WallTime created;
};

struct Group {
  RankList members;  // null if the dump does not say
  std::string description;
  std::vector<Entry> entries;
};

struct Dump {
  std::int64_t rank = 0;
  std::int64_t world_size = 0;  // at least
  bool shows_starts = false;    // as with TORCH_NCCL_ENABLE_TIMING
  std::map<std::string, Group> groups;
};

// Throws Error, without the file's name.
Dump read_dump(const std::string& path, RankListPool& rank_lists);

}  // namespace nccl_skew::flight_recorder
