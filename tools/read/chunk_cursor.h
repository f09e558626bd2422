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

  // The next chunk's header. Null at the end, or at damage.
  const trace::ChunkHeader* peek();
  // Both move on to the next chunk.
  void read(const std::function<void(trace::Record&)>& take);
  void skip();
  // For reading a chunk in parts: its records' bytes. It throws FormatError, so call it within `guard`.
  std::string unpack();
  // Takes a FormatError for damage at this chunk, which ends the walk. False if there was one.
  bool guard(const auto& work) {
    try {
      work();
      return true;
    } catch (const trace::FormatError& error) {
      note_damage(error.what());
      return false;
    }
  }
  // Has the system fetch what comes next, without waiting. Its own read-ahead ends whenever the file is closed.
  void read_ahead();
  // Another that starts here, and takes the open file with it.
  ChunkCursor fork();
  void park() { file_ = FileDescriptor(); }

  std::uint64_t offset() const { return offset_; }
  const std::string& path() const { return path_; }
  // What stopped the walk early, with the file's name. Empty if nothing did.
  const std::string& damage() const { return damage_; }

 private:
  std::string bytes_here(std::size_t size);
  void note_damage(const char* why);

  std::string path_;
  FileDescriptor file_;
  std::uint64_t offset_;
  std::uint64_t end_;
  std::uint64_t fetched_ = 0;
  std::optional<trace::ChunkHeader> header_;
  std::string following_;  // the next header, which came with this chunk
  bool ended_ = false;
  std::string damage_;
};

}  // namespace nccl_skew
