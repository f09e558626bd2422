// What a collector has taken in, and turned away.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace nccl_skew::collect {

struct StoreCounts {
  std::uint64_t chunks = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t lost_chunks = 0;
  std::uint64_t repeated_chunks = 0;
  std::uint64_t removed_files = 0;
  std::uint64_t stored_bytes = 0;  // now
};

struct ServerCounts {
  StoreCounts store;
  std::uint64_t streams = 0;
  std::map<std::string, std::uint64_t> dropped{{"protocol", 0}, {"chunk", 0}, {"idle", 0}, {"disk", 0}, {"full", 0}};
};

}  // namespace nccl_skew::collect
