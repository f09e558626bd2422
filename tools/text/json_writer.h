// Writes JSON as it goes, through RapidJSON.
#pragma once

#include <memory>
#include <optional>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "util/numbers.h"

namespace nccl_skew {

class JsonWriter {
 public:
  // Values nested up to `open_depth` deep get a line each.
  explicit JsonWriter(std::ostream& out, int open_depth = 0);
  ~JsonWriter();

  JsonWriter& key(std::string_view name);
  void object(const auto& members) { nest(true, members); }
  void array(const auto& elements) { nest(false, elements); }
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
  // An array with an object for each item.
  void objects(std::string_view name, const auto& items, const auto& members) {
    key(name).array([&] {
      for (const auto& item : items) object([&] { members(item); });
    });
  }
  void values(std::string_view name, const auto& items) {
    key(name).array([&] {
      for (const auto& item : items) value(item);
    });
  }
  // Empty text is unknown.
  void text_or_null(std::string_view name, std::string_view item) {
    item.empty() ? key(name).null() : field(name, item);
  }

 private:
  void nest(bool is_object, const auto& body) {
    begin(is_object);
    body();
    end(is_object);
  }
  void begin(bool is_object);
  void end(bool is_object);

  void literal(std::string_view word);
  void integer(Total number);
  void real(double number);
  // Invalid UTF-8 is replaced. `<`, `>` and `&` are escaped too, so that the result is safe inside a web page.
  void text(std::string_view item);

  struct Writers;
  std::unique_ptr<Writers> writers_;
};

}  // namespace nccl_skew
