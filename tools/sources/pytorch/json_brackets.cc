// Text is taken 64 bytes at a time, with one bit of a word for each byte.
#include "json_brackets.h"

#include <array>
#include <bit>
#include <cstring>

#include "util/error.h"

namespace nccl_skew {
namespace {

using Bits = std::uint64_t;
using Bytes [[gnu::vector_size(16)]] = signed char;
constexpr std::size_t kBlock = 64;
static_assert(std::endian::native == std::endian::little);

// The multiplication brings the top bits of eight bytes together.
Bits bits_of(Bytes matches) {
  const auto gather = [](Bits eight) { return (eight & 0x8080808080808080) * 0x0002040810204081 >> 56; };
  const auto halves = std::bit_cast<std::array<Bits, 2>>(matches);
  return gather(halves[0]) | gather(halves[1]) << 8;
}

struct Marks {
  Bits quotes = 0;
  Bits others = 0;  // brackets and backslashes, which are few
};

Marks marks_in(const char* block) {
  Marks marks;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kBlock; at += sizeof(Bytes)) {
    Bytes bytes;
    std::memcpy(&bytes, block + at, sizeof bytes);
    const Bytes curly = bytes | ('{' - '[');
    marks.quotes |= bits_of(bytes == '"') << at;
    marks.others |= bits_of((curly == '{') | (curly == '}') | (bytes == '\\')) << at;
  }
  return marks;
}

// Each bit becomes the parity of the bits up to it.
Bits running_parity(Bits bits) {
#pragma GCC unroll 6
  for (std::size_t shift = 1; shift < kBlock; shift *= 2) bits ^= bits << shift;
  return bits;
}

}  // namespace

void BracketCounter::advance(std::string_view text) {
  std::array<char, kBlock> last{};
  for (std::size_t size = 0; !text.empty(); text.remove_prefix(size), length_ += size) {
    size = std::min(text.size(), kBlock);
    if (size < kBlock) text.copy(last.data(), size);
    const char* block = size < kBlock ? last.data() : text.data();
    auto [quotes, others] = marks_in(block);
    if (escaped_) {
      quotes &= ~Bits{1};
      if (block[0] == '\\') others &= ~Bits{1};
      escaped_ = false;
    }
    Bits quoted = running_parity(quotes) ^ (quoted_ ? ~Bits{0} : 0);
    for (; others != 0; others &= others - 1) {
      const auto at = static_cast<std::size_t>(std::countr_zero(others));
      if (block[at] == '\\') {
        escaped_ = at + 1 == size;
        if (escaped_) break;
        if (block[at + 1] == '"') quoted ^= ~Bits{0} << (at + 1);
        if (block[at + 1] == '\\') others &= ~(Bits{2} << at);
      } else if ((quoted >> at & 1) == 0) {
        depth_ += block[at] == '{' || block[at] == '[' ? 1 : -1;
        if (depth_ > kMaxJsonNesting) throw Error("nested deeper than the limit of {} levels", kMaxJsonNesting);
        if (depth_ == own_depth_) last_item_end_ = length_ + at + 1;
        if (closed()) {
          length_ += at + 1;
          return;
        }
      }
    }
    quoted_ = quoted >> (kBlock - 1) != 0;
  }
}

}  // namespace nccl_skew
