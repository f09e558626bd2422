// Walks the chunks of one trace file. It holds the file open only between `peek` and `park`, so a job may have more
// files than the process may open.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "nccl_skew/file.h"
#include "nccl_skew/trace/chunk.h"

namespace nccl_skew {

class ChunkCursor {
 public:
  // It takes the chunks that start from `begin` and before `end`.
  explicit ChunkCursor(std::string path, std::uint64_t begin = 0, std::uint64_t end = UINT64_MAX)
      : path_(std::move(path)), offset_(begin), end_(end) {}

  // Moves from any offset to the next whole chunk. False if there is none.
  bool find_chunk();

  // The header of the next chunk that passes its checksum. Null at the end.
  const trace::ChunkHeader* peek();
  // Both move on to the next chunk. False if this one could not be decoded.
  bool read(const std::function<void(trace::Record&)>& take);
  void skip();
  // For reading a chunk in parts: its records' bytes. It throws FormatError, so call it within `guard`.
  std::string unpack();
  // Takes a FormatError for damage at this chunk, and moves on to the next whole one. False if there was one.
  bool guard(const auto& work) {
    try {
      work();
      return true;
    } catch (const trace::FormatError& error) {
      pass_damage(error);
      return false;
    }
  }
  // Has the system fetch what comes next, without waiting. Its own read-ahead ends whenever the file is closed.
  void read_ahead();
  // Another that starts here, and takes the open file with it.
  ChunkCursor fork();
  void park();

  std::uint64_t offset() const { return offset_; }
  const std::string& path() const { return path_; }
  // What it has passed over, with the file's name. Empty if nothing.
  std::string damage() const;
  // Chunks that are damaged one after another count as one.
  std::uint64_t damaged() const { return damaged_; }
  // Records of kinds that this version does not know, in the chunks that were `read`.
  std::uint64_t unknown() const { return unknown_; }

 private:
  std::string bytes_here(std::size_t size);
  void load();
  void pass_damage(const trace::FormatError& error);

  std::string path_;
  FileDescriptor file_;
  std::uint64_t offset_;
  std::uint64_t end_;
  std::uint64_t fetched_ = 0;
  std::optional<trace::ChunkHeader> header_;
  std::string bytes_;  // from `offset_`: the chunk once it is loaded, and the next header
  bool ended_ = false;
  std::uint64_t searched_in_vain_ = 0;  // bytes of what only looked like a chunk
  std::uint64_t damaged_ = 0;
  std::uint64_t unknown_ = 0;
  std::string first_damage_;
  bool recovered_ = false;
};

}  // namespace nccl_skew
