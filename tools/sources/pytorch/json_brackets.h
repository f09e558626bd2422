#pragma once

#include <cstdint>
#include <string_view>

namespace nccl_skew {

inline constexpr int kMaxJsonNesting = 64;

// Finds where a JSON array or object ends, and where it can be cut, in text that comes in pieces. simdjson takes only
// whole documents. Nothing is checked but the nesting.
class BracketCounter {
 public:
  // The text starts between two items of an array or object, which is `depth` levels deep, counting itself.
  explicit BracketCounter(int depth) : own_depth_(depth), depth_(depth) {}

  // Takes the text that follows, up to the closing bracket. Throws Error.
  void advance(std::string_view text);

  bool closed() const { return depth_ < own_depth_; }
  // How much text it has taken.
  std::size_t length() const { return length_; }
  // Where the last item that is an array or an object has ended. 0 if none has.
  std::size_t last_item_end() const { return last_item_end_; }

 private:
  int own_depth_;
  int depth_;
  bool quoted_ = false;
  bool escaped_ = false;
  std::size_t length_ = 0;
  std::size_t last_item_end_ = 0;
};

}  // namespace nccl_skew
