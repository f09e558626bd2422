#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "nccl_skew/time.h"
#include "util/error.h"

struct gzFile_s;

namespace nccl_skew {

inline constexpr std::uint64_t kMaxGzipRatio = 200;  // real traces shrink about 15 times

// All that was read before it is sound.
class Truncated : public Error {
 public:
  using Error::Error;
};

// A file's text as UTF-8 with no byte-order mark, unpacked if it is gzip. The stored bytes count as progress.
// Throws Error, without the file's name.
class TextFile {
 public:
  explicit TextFile(const std::string& path);
  // It closes the descriptor.
  explicit TextFile(int descriptor);

  bool compressed() const;
  // Now, for a pipe.
  WallTime modified() const { return modified_; }

  // How many bytes it has put in `room`. 0 at the end.
  std::size_t read(std::span<char> room);
  // All the rest, unless it is more than `most`, which is whole MiB.
  std::string read_all(std::size_t most);
  // All the rest, a line at a time and without its end. `longest` is whole MiB.
  void for_each_line(std::size_t longest, const std::function<void(std::string_view)>& take);

 private:
  std::size_t unpack(std::span<char> room);
  void convert_more();

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::unique_ptr<void, int (*)(void*)> converter_;  // for UTF-16, as PowerShell's redirection writes it
  WallTime modified_;
  std::uint64_t limit_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t unpacked_ = 0;
  std::string unconverted_;
  std::string ready_;
};

}  // namespace nccl_skew
