// LEB128 integers, with zigzag coding for signed ones.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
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

  static std::int64_t to_signed(std::uint64_t coded) {
    return static_cast<std::int64_t>(coded >> 1 ^ (0 - (coded & 1)));
  }
  std::int64_t get_signed() { return to_signed(get_unsigned()); }

  // Where each value starts is found for many at once, so that one need not wait for the one before.
  void get_run(std::span<std::int64_t> values) {
    constexpr std::size_t kWindow = 64;
    constexpr std::uint64_t kHighBits = 0x8080808080808080;
    for (std::size_t i = 0; i < values.size();) {
      const auto* bytes = reinterpret_cast<const unsigned char*>(rest_.data());
      const std::size_t size = std::min({rest_.size(), kWindow, 2 * (values.size() - i)});
      std::uint64_t ends = 0;  // a bit for each byte that ends a value
      for (std::size_t next = 0; next < size && size >= 8; next += 8) {
        const std::size_t at = std::min(next, size - 8);
        std::uint64_t word = 0;
        std::memcpy(&word, bytes + at, sizeof word);
        ends |= (~word & kHighBits) * 0x0002040810204081 >> 56 << at;
      }
      std::size_t begin = 0;
      for (const std::size_t single = std::min<std::size_t>(std::countr_one(ends), values.size() - i); begin < single;
           ++begin)
        values[i++] = to_signed(bytes[begin]);
      for (ends = begin < kWindow ? ends >> begin << begin : 0; ends != 0 && i < values.size(); ends &= ends - 1) {
        const auto last = static_cast<std::size_t>(std::countr_zero(ends));
        if (last > begin + 1) break;
        values[i++] = to_signed((bytes[begin] & 0x7fU) | std::uint64_t{bytes[last]} << 7 * (last - begin));
        begin = last + 1;
      }
      rest_.remove_prefix(begin);
      if (i < values.size()) values[i++] = get_signed();
    }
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
