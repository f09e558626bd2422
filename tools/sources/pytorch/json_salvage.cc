#include "json_salvage.h"

#include <algorithm>
#include <utility>

#include "json_brackets.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kBroken = 0;

// Of JSON's grammar it checks just enough to give up soon after the damage, which a count of brackets would run past.
class Scanner {
 public:
  explicit Scanner(TextFile& text) : text_(text) {}

  bool at_end() { return at(0) < 0; }
  // Negative beyond the end of the file, or of what may be held.
  int at(std::size_t offset) {
    while (begin_ + offset >= window_.size()) {
      if (offset > kMaxJsonValueBytes || !read_more()) return -1;
    }
    return static_cast<unsigned char>(window_[begin_ + offset]);
  }
  std::string_view view(std::size_t from, std::size_t to) const {
    return std::string_view(window_).substr(begin_ + from, to - from);
  }
  void drop(std::size_t length) { begin_ += length; }

  std::size_t past_space(std::size_t offset) {
    while (at(offset) == ' ' || at(offset) == '\n' || at(offset) == '\r' || at(offset) == '\t') ++offset;
    return offset;
  }

  // The offset after the value that starts at `offset`, or kBroken.
  std::size_t past_value(std::size_t offset, int depth = 0) {
    const int first = at(offset);
    if (first == '"') return past_string(offset);
    if (first != '{' && first != '[') {
      const std::size_t start = offset;
      while (std::isalnum(at(offset)) != 0 || at(offset) == '-' || at(offset) == '+' || at(offset) == '.') ++offset;
      return offset > start ? offset : kBroken;
    }
    const char closer = first == '{' ? '}' : ']';
    if (depth == kMaxJsonNesting) return kBroken;
    offset = past_space(offset + 1);
    if (at(offset) == closer) return offset + 1;
    for (;; offset = past_space(offset + 1)) {
      if (first == '{') offset = past_key(offset);
      if (offset != kBroken) offset = past_value(offset, depth + 1);
      if (offset == kBroken) return kBroken;
      offset = past_space(offset);
      if (at(offset) != ',') return at(offset) == closer ? offset + 1 : kBroken;
    }
  }

 private:
  std::size_t past_key(std::size_t offset) {
    offset = past_string(offset);
    if (offset == kBroken) return kBroken;
    offset = past_space(offset);
    return at(offset) == ':' ? past_space(offset + 1) : kBroken;
  }

  std::size_t past_string(std::size_t offset) {
    if (at(offset) != '"') return kBroken;
    for (++offset; at(offset) != '"'; offset += at(offset) == '\\' ? 2 : 1) {
      if (at(offset) < ' ') return kBroken;
    }
    return offset + 1;
  }

  bool read_more() {
    constexpr std::size_t kPiece = 128 << 10;
    if (ended_) return false;
    window_.erase(0, std::exchange(begin_, 0));
    const std::size_t held = window_.size();
    window_.resize(held + kPiece);
    std::size_t got = 0;
    try {
      got = text_.read({&window_[held], kPiece});
    } catch (const Truncated&) {
      got = 0;
    }
    window_.resize(held + got);
    ended_ = got == 0;
    return !ended_;
  }

  TextFile& text_;
  std::string window_;
  std::size_t begin_ = 0;
  bool ended_ = false;
};

}  // namespace

std::uint64_t salvage_json(TextFile& text, std::span<const std::string_view> keys,
                           const std::function<void(std::string_view key, simdjson::ondemand::value)>& take) {
  Scanner scanner(text);
  simdjson::ondemand::parser parser;
  std::string document;
  const auto hand_on = [&](std::string_view key, std::size_t from) {
    const std::size_t to = scanner.past_value(from);
    if (to == kBroken || (scanner.at(to) < 0 && scanner.at(from) != '{')) return false;  // a number may be cut
    document.assign("[").append(scanner.view(from, to)).append("]");
    mend_utf8(document);
    document.reserve(document.size() + simdjson::SIMDJSON_PADDING);
    try {
      simdjson::ondemand::document parsed = parser.iterate(document.data(), document.size(), document.capacity());
      for (simdjson::ondemand::value value : parsed.get_array()) take(key, value);
    } catch (const simdjson::simdjson_error&) {
      return false;
    }
    scanner.drop(to);
    return true;
  };
  const auto take_member = [&](std::string_view key) {
    if (scanner.at(key.size() + 1) != '"' || scanner.view(1, key.size() + 1) != key) return false;
    const std::size_t colon = scanner.past_space(key.size() + 2);
    return scanner.at(colon) == ':' && hand_on(key, scanner.past_space(colon + 1));
  };

  std::uint64_t broken = 0;
  const std::size_t first = scanner.past_space(0);
  if (scanner.at(first) >= 0) scanner.drop(first + 1);
  while (!scanner.at_end()) {
    const int next = scanner.at(0);
    if (next == '{' ? hand_on("", 0) : next == '"' && std::ranges::any_of(keys, take_member)) continue;
    if (next == '{' && scanner.at(scanner.past_space(1)) == '"') ++broken;
    scanner.drop(1);
  }
  return broken;
}

}  // namespace nccl_skew
