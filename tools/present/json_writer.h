// Writes JSON as it goes. It takes 128-bit integers, which JSON libraries do not.
#pragma once

#include <optional>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "model/numbers.h"

namespace nccl_skew {

class JsonWriter {
 public:
  // Values nested up to `open_depth` deep get a line each.
  explicit JsonWriter(std::ostream& out, int open_depth = 0) : out_(out), open_depth_(open_depth) {}

  JsonWriter& key(std::string_view name);
  void object(const auto& members) { nest('{', '}', members); }
  void array(const auto& elements) { nest('[', ']', elements); }
  void null() { literal("null"); }

  template <class T>
  void value(const T& item) {
    if constexpr (std::is_same_v<T, bool>) {
      literal(item ? "true" : "false");
    } else if constexpr (std::is_floating_point_v<T>) {
      real(item);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      text(item);
    } else {
      integer(static_cast<Total>(item));
    }
  }
  template <class T>
  void value(const std::optional<T>& item) {
    item ? value(*item) : null();
  }
  void field(std::string_view name, const auto& item) { key(name).value(item); }
  // Empty text is unknown.
  void text_or_null(std::string_view name, std::string_view item) {
    item.empty() ? key(name).null() : field(name, item);
  }

 private:
  void nest(char open, char close, const auto& body) {
    begin(open);
    body();
    end(close);
  }
  void begin(char bracket);
  void end(char bracket);
  void separate();
  void literal(std::string_view word);
  void integer(Total number);
  void real(double number);
  // Invalid UTF-8 is replaced. `<`, `>` and `&` are escaped too, so that the result is safe inside a web page.
  void text(std::string_view item);

  std::ostream& out_;
  int open_depth_;
  int depth_ = 0;
  bool first_ = true;
  bool after_key_ = false;
};

}  // namespace nccl_skew
