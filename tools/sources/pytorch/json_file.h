#pragma once

#include <simdjson.h>

#include <functional>
#include <string>

#include "text/text_file.h"

namespace nccl_skew {

inline constexpr std::size_t kMaxJsonValueBytes = std::size_t{64} << 20;

// PyTorch copies names into its JSON as they are, so one stray byte in an operator's name must not lose the trace.
void mend_utf8(std::span<char> text);

// Walks a JSON file of any size, and holds only a window of it. Each call takes the next value of the file.
// All throw Error without the file's name, or simdjson_error.
class JsonFile {
 public:
  // The value and its texts last until this returns.
  using Take = std::function<void(simdjson::ondemand::value)>;

  explicit JsonFile(TextFile& text);

  bool at_end();
  // The first character of the next value, which stays the next.
  char peek();
  void skip();
  // This one must fit in kMaxJsonValueBytes.
  void read_whole(const Take& take);
  // Of an array, only each item must.
  void read_items(const Take& take);
  // For each key of an object, `read_value` has to take one value.
  void read_members(const std::function<void(const std::string& key)>& read_value);

 private:
  std::string_view unread() const { return {window_.data() + begin_, end_ - begin_}; }
  bool read_more();
  void need_more();
  std::size_t scalar_length();
  bool open(char closer);
  bool go_on(char closer);
  void parse(std::size_t length, const Take& take);

  TextFile& text_;
  std::string window_;  // a spare byte, the text from begin_ to end_, room for more, and the parser's padding
  std::size_t begin_ = 1;
  std::size_t end_ = 1;
  int depth_ = 0;
  simdjson::ondemand::parser parser_;
};

}  // namespace nccl_skew
