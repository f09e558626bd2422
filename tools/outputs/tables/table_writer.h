// A table's format, apart from its content.
#pragma once

#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <variant>

#include "util/numbers.h"

namespace nccl_skew::exporting {

struct Column {
  enum Type { kInteger, kReal, kBoolean, kWord, kName };  // a word is ours, and a name is the user's

  const char* name;
  Type type = kInteger;
};

// A missing value or an empty text is unknown.
using Cell = std::variant<std::monostate, Total, double, bool, std::string_view>;

class TableWriter {
 public:
  virtual ~TableWriter() = default;
  // The next column's. Names must be printable.
  virtual void add(const Cell& cell) = 0;
  virtual void finish() {}

  template <class T>
  TableWriter& operator<<(const T& value) {
    if constexpr (requires { value.has_value(); }) {
      if (value) return *this << *value;
      add({});
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      add(std::string_view(value).empty() ? Cell() : std::string_view(value));
    } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, double>) {
      add(value);
    } else {
      add(static_cast<Total>(value));
    }
    return *this;
  }
};

// These keep references to their arguments.
using TableFormat = std::unique_ptr<TableWriter> (*)(std::ostream& out, std::span<const Column> columns);
std::unique_ptr<TableWriter> csv_format(std::ostream& out, std::span<const Column> columns);
std::unique_ptr<TableWriter> parquet_format(std::ostream& out, std::span<const Column> columns);

}  // namespace nccl_skew::exporting
