#pragma once

#include <string>

namespace nccl_skew {

inline constexpr std::size_t kMaxJsonBytes = std::size_t{4000} << 20;  // the parser's own limit is 4 GiB
inline constexpr std::size_t kMaxGzipRatio = 200;                      // real traces shrink about 15 times

// The file's text as UTF-8 with no byte-order mark, unpacked if it is gzip, and with `padding` bytes of spare capacity.
// Throws Error, without the file's name.
std::string load_json_text(const std::string& path, std::size_t padding);

}  // namespace nccl_skew
