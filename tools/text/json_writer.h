// Writes JSON as it goes, through RapidJSON.
#pragma once

#include <functional>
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
    } else if constexpr (std::is_enum_v<T>) {
      text(name_of(item));
    } else {
      integer(static_cast<Total>(item));
    }
  }
  template <class T>
  void value(const std::optional<T>& item) {
    item ? value(*item) : null();
  }
  template <class Clock>
  void value(const Time<Clock>& time) {
    value(only_if(bool(time), time.ns));
  }
  void field(std::string_view name, const auto& item) { key(name).value(item); }
  // An array of these values.
  void row(const auto&... items) {
    array([&] { (value(items), ...); });
  }
  // An array with what `write` writes of each item.
  void list(std::string_view name, const auto& items, const auto& write) {
    key(name).array([&] {
      for (const auto& item : items) write(item);
    });
  }
  void objects(std::string_view name, const auto& items, const auto& members) {
    list(name, items, [&](const auto& item) { object([&] { members(item); }); });
  }
  template <class Project = std::identity>
  void values(std::string_view name, const auto& items, Project project = {}) {
    list(name, items, [&](const auto& item) { value(project(item)); });
  }
  void object_or_null(std::string_view name, const auto& item, const auto& members) {
    item ? key(name).object([&] { members(*item); }) : key(name).null();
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

// A command's answer: one object, which starts with the version of its schema.
void write_document(std::ostream& out, int open_depth, const std::function<void(JsonWriter&)>& members);

}  // namespace nccl_skew
