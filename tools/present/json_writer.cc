#include "present/json_writer.h"

#include <fmt/format.h>

#include <utility>

#include "model/format.h"

namespace nccl_skew {

void JsonWriter::separate() {
  if (std::exchange(after_key_, false) || depth_ == 0) return;
  if (!std::exchange(first_, false)) out_ << ',';
  if (depth_ <= open_depth_) out_ << '\n' << std::string(2 * static_cast<std::size_t>(depth_), ' ');
}

JsonWriter& JsonWriter::key(std::string_view name) {
  text(name);
  out_ << (depth_ <= open_depth_ ? ": " : ":");
  after_key_ = true;
  return *this;
}

void JsonWriter::begin(char bracket) {
  separate();
  out_ << bracket;
  ++depth_;
  first_ = true;
}

void JsonWriter::end(char bracket) {
  if (depth_-- <= open_depth_ && !first_) out_ << '\n' << std::string(2 * static_cast<std::size_t>(depth_), ' ');
  out_ << bracket;
  first_ = false;
}

void JsonWriter::literal(std::string_view word) {
  separate();
  out_ << word;
}

void JsonWriter::integer(Total number) { literal(fmt::format("{}", number)); }
void JsonWriter::real(double number) { literal(std::isfinite(number) ? fmt::format("{:.9g}", number) : "null"); }

void JsonWriter::text(std::string_view item) {
  std::string quoted = "\"";
  while (!item.empty()) {
    const std::size_t length = utf8_length(item);
    const auto first = static_cast<unsigned char>(item.front());
    if (length == 0) {
      quoted += "\\ufffd";
    } else if (first == '"' || first == '\\') {
      quoted += {'\\', item.front()};
    } else if (first < ' ' || first == '<' || first == '>' || first == '&' || first == 0x7f) {
      quoted += fmt::format("\\u{:04x}", first);
    } else if (first == 0xc2 && static_cast<unsigned char>(item[1]) < 0xa0) {  // a terminal obeys these too
      quoted += fmt::format("\\u{:04x}", static_cast<unsigned char>(item[1]));
    } else {
      quoted += item.substr(0, length);
    }
    item.remove_prefix(std::max<std::size_t>(length, 1));
  }
  literal(quoted + '"');
}

}  // namespace nccl_skew
