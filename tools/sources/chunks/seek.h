// Finds places in a trace file by bisection. A chunk is recognised by its magic and checksum, so no index is needed,
// and the file may still be growing.
#pragma once

#include <functional>
#include <optional>

#include "chunk_cursor.h"

namespace nccl_skew {

// A chunk that has a heartbeat.
struct SeekPoint {
  std::uint64_t next = 0;  // the offset after it
  trace::ChunkHeader header;
  trace::Heartbeat heartbeat;
  std::optional<trace::ClockSample> system_clock;
};

// Bytes of a file. `begin` is where a chunk starts, unless a function says otherwise.
struct Extent {
  std::string path;
  std::uint64_t begin = 0;
  std::uint64_t end = UINT64_MAX;
};

// Here `begin` may be any offset.
std::optional<SeekPoint> first_seek_point(const Extent& extent);
// These need the true `end`.
std::optional<SeekPoint> last_seek_point(const Extent& extent);
// The offset after the last seek point that is not `reached`, or `begin`. Those after one that is must be too.
std::uint64_t seek(const Extent& extent, const std::function<bool(const SeekPoint&)>& reached);
// Short extents that hold every identity chunk. A heartbeat counts the ones before it.
std::vector<Extent> find_identities(const Extent& extent, const SeekPoint& first, const SeekPoint& last);

}  // namespace nccl_skew
