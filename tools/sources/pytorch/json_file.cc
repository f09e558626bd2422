#include "json_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "json_brackets.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kWindowBytes = 128 << 10;  // with the parser's index, it stays in a core's own cache
constexpr std::size_t kPadding = 1 + simdjson::SIMDJSON_PADDING;

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool is_opener(char c) { return c == '{' || c == '['; }

[[noreturn]] void refuse(std::string_view missing) { throw Error("not valid JSON: {} is missing", missing); }

}  // namespace

void mend_utf8(std::span<char> text) {
  const auto is_high = [](char c) { return static_cast<unsigned char>(c) >= 0x80; };
  for (auto at = text.begin(); (at = std::find_if(at, text.end(), is_high)) != text.end();) {
    const std::span run(at, std::find_if_not(at, text.end(), is_high));
    if (!simdjson::validate_utf8(run.data(), run.size())) std::ranges::fill(run, '?');
    at += std::ssize(run);
  }
}

JsonFile::JsonFile(TextFile& text) : text_(text), window_(1 + kWindowBytes + kPadding, '\0') {}

bool JsonFile::read_more() {
  const std::size_t held = end_ - begin_;
  std::memmove(&window_[1], &window_[begin_], held);
  begin_ = 1;
  end_ = 1 + held;
  if (end_ + kPadding == window_.size()) {
    if (held >= kMaxJsonValueBytes)
      throw Error("one of its values is larger than the limit of {} MiB", kMaxJsonValueBytes >> 20);
    window_.resize(window_.size() + held);
  }
  const std::size_t got = text_.read({&window_[end_], window_.size() - kPadding - end_});
  end_ += got;
  return got > 0;
}

void JsonFile::need_more() {
  if (!read_more()) throw Error("the JSON is truncated");
}

bool JsonFile::at_end() {
  do {
    while (begin_ < end_ && is_space(window_[begin_])) ++begin_;
  } while (begin_ == end_ && read_more());
  return begin_ == end_;
}

char JsonFile::peek() {
  if (at_end()) need_more();
  return window_[begin_];
}

// A scalar lies within an array or an object, so something follows it.
std::size_t JsonFile::scalar_length() {
  const bool quoted = peek() == '"';
  for (std::size_t length = quoted ? 1 : 0;; ++length) {
    while (length >= unread().size()) need_more();
    const char c = unread()[length];
    if (quoted && c == '"') return length + 1;
    if (quoted && c == '\\') ++length;
    if (quoted || (!is_space(c) && std::string_view(",:[]{}\"").find(c) == std::string_view::npos)) continue;
    if (length == 0) refuse("a value");
    return length;
  }
}

void JsonFile::skip() {
  if (!is_opener(peek())) {
    const std::size_t length = scalar_length();
    begin_ += length;
    return;
  }
  ++begin_;
  for (BracketCounter counter(depth_ + 1);; need_more()) {
    const std::size_t before = counter.length();
    counter.advance(unread());
    begin_ += counter.length() - before;
    if (counter.closed()) return;
  }
}

void JsonFile::read_whole(const Take& take) {
  if (!is_opener(peek())) return parse(scalar_length(), take);
  for (BracketCounter counter(depth_ + 1);; need_more()) {
    counter.advance(unread().substr(1 + counter.length()));
    if (counter.closed()) return parse(1 + counter.length(), take);
  }
}

void JsonFile::read_items(const Take& take) {
  for (bool more = open(']'); more; more = go_on(']')) {
    BracketCounter counter(depth_);
    for (;; need_more()) {
      counter.advance(unread().substr(counter.length()));
      if (counter.closed() || counter.last_item_end() > 0) break;
    }
    parse(counter.closed() ? counter.length() - 1 : counter.last_item_end(), take);
  }
  --depth_;
}

void JsonFile::read_members(const std::function<void(const std::string& key)>& read_value) {
  for (bool more = open('}'); more; more = go_on('}')) {
    if (peek() != '"') refuse("a key");
    std::string key;
    read_whole([&](simdjson::ondemand::value text) { key = text.get_string().value(); });
    if (peek() != ':') refuse("a colon");
    ++begin_;
    read_value(key);
  }
  --depth_;
}

// Both say whether an item follows.
bool JsonFile::open(char closer) {
  peek();
  ++begin_;
  ++depth_;
  if (peek() != closer) return true;
  ++begin_;
  return false;
}

bool JsonFile::go_on(char closer) {
  const char next = peek();
  ++begin_;
  if (next == closer) return false;
  if (next != ',') refuse(fmt::format("a comma or `{}`", closer));
  if (peek() == closer) refuse("a value");
  return true;
}

// The bytes on both sides of the values become brackets for a moment, which makes a document of them.
void JsonFile::parse(std::size_t length, const Take& take) {
  const std::span<char> text(&window_[begin_ - 1], length + 2);
  const std::size_t capacity = window_.size() - (begin_ - 1);
  text.front() = '[';
  const char following = std::exchange(text.back(), ']');
  if (!simdjson::validate_utf8(text.data(), text.size())) mend_utf8(text);
  simdjson::ondemand::document document = parser_.iterate(text.data(), text.size(), capacity);
  for (simdjson::ondemand::value value : document.get_array()) take(value);
  text.back() = following;
  begin_ += length;
}

}  // namespace nccl_skew
