// LEB128 integers, with zigzag coding for signed ones.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::trace {

inline constexpr std::size_t kMaxVarintBytes = 10;

// Both need room for kMaxVarintBytes, and return the end of what they wrote.
inline char* put_unsigned(char* out, std::uint64_t value) {
  // Most values take one byte or two, and which is hard to predict.
  if (value < 0x4000) [[likely]] {
    const std::uint64_t more = value > 0x7f ? 1 : 0;
    out[0] = static_cast<char>(value | more << 7);
    out[1] = static_cast<char>(value >> 7);
    return out + 1 + more;
  }
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out = static_cast<char>(value);
  return out + 1;
}

inline char* put_signed(char* out, std::int64_t value) {
  return put_unsigned(out, static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63));
}

class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}
  bool empty() const { return rest_.empty(); }

  std::string_view rest() const { return rest_; }

  std::uint64_t get_unsigned() {
    // Most values take one byte or two, and which is hard to predict.
    if (rest_.size() >= 2) [[likely]] {
      const std::uint64_t first = static_cast<unsigned char>(rest_[0]);
      const std::uint64_t second = static_cast<unsigned char>(rest_[1]) & (0 - (first >> 7));
      if (second < 0x80) [[likely]] {
        rest_.remove_prefix(1 + (first >> 7));
        return (first & 0x7f) | second << 7;
      }
    }
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < rest_.size() && i < kMaxVarintBytes; ++i) {
      const auto byte = static_cast<unsigned char>(rest_[i]);
      value |= std::uint64_t{byte & 0x7fU} << (7 * i);
      if (byte < 0x80) {
        rest_.remove_prefix(i + 1);
        return value;
      }
    }
    throw FormatError("damaged: a record ends inside a number");
  }

  std::int64_t get_signed() {
    const std::uint64_t coded = get_unsigned();
    return static_cast<std::int64_t>(coded >> 1 ^ (0 - (coded & 1)));
  }

  // The length of something whose items each take a byte or more, so that a wrong one allocates little.
  std::size_t get_count() {
    const std::uint64_t count = get_unsigned();
    if (count > rest_.size()) throw FormatError("damaged: a record is longer than its chunk");
    return count;
  }

  std::string_view get_bytes() {
    const std::size_t size = get_count();
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

 private:
  std::string_view rest_;
};

}  // namespace nccl_skew::trace
