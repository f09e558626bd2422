// SQLite files, which are never trusted: a view or a trigger in one could compute without end.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nccl_skew/time.h"

struct sqlite3;
struct sqlite3_stmt;

namespace nccl_skew {

// Everything throws Error.
class Database {
 public:
  enum Access {
    kImmutable,  // it takes no lock, and writes nothing beside the file
    kShared,     // with other readers and writers. It is made if need be.
    kMemory,     // a copy of the file, if there is one
  };
  // Its errors start with `prefix`.
  Database(const std::string& path, Access access, std::string prefix = "");

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    std::int64_t integer(int column) const;
    double real(int column) const;
    std::string text(int column) const;
    bool is_null(int column) const;

    // The columns, in order.
    void read(auto&... values) const {
      int column = 0;
      (get(column++, values), ...);
    }

   private:
    template <class T>
    void get(int column, T& value) const {
      if constexpr (requires {
                      value.emplace();
                      value.has_value();
                    }) {
        if (!is_null(column)) get(column, value.emplace());
      } else if constexpr (std::is_same_v<T, std::string>) {
        value = text(column);
      } else if constexpr (std::is_same_v<T, WallTime>) {
        value = {integer(column)};
      } else if constexpr (std::is_floating_point_v<T>) {
        value = real(column);
      } else {
        value = static_cast<T>(integer(column));
      }
    }
    sqlite3_stmt* statement_;
  };
  using Each = std::function<void(Row)>;

  // False when a table or a column is missing.
  bool try_query(const std::string& sql, const Each& each);
  // The values stand for its question marks.
  void query(const std::string& sql, const Each& each, const auto&... values) {
    sqlite3_stmt* statement = prepare(sql, true);
    [[maybe_unused]] int place = 0;
    (put(statement, ++place, values), ...);
    step_through(statement, each);
  }
  void execute(const std::string& sql, const auto&... values) { query(sql, {}, values...); }
  std::int64_t number(const std::string& sql, const auto&... values) {
    std::int64_t found = 0;
    query(
        sql, [&](Row row) { found = row.integer(0); }, values...);
    return found;
  }
  std::vector<std::string> texts(const std::string& sql, const auto&... values) {
    std::vector<std::string> found;
    query(
        sql, [&](Row row) { found.push_back(row.text(0)); }, values...);
    return found;
  }
  // In the order of the table's columns.
  void insert(const std::string& table, const auto&... values) {
    std::string marks = "?";
    for (std::size_t i = 1; i < sizeof...(values); ++i) marks += ",?";
    execute("INSERT OR REPLACE INTO " + table + " VALUES (" + marks + ")", values...);
  }
  void script(const char* sql);
  // All of it or nothing, and with no other writer in between.
  void transaction(const std::function<void()>& work);

  struct Bytes {
    std::string_view data;
  };

 private:
  template <class T>
  static void put(sqlite3_stmt* statement, int place, const T& value) {
    if constexpr (requires { value.has_value(); }) {
      if (value) put(statement, place, *value);
    } else if constexpr (std::is_same_v<T, WallTime>) {
      bind(statement, place, value.ns);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      bind(statement, place, static_cast<std::int64_t>(value));
    } else {
      bind(statement, place, value);
    }
  }
  static void bind(sqlite3_stmt* statement, int place, std::int64_t value);
  static void bind(sqlite3_stmt* statement, int place, double value);
  static void bind(sqlite3_stmt* statement, int place, std::string_view value);
  static void bind(sqlite3_stmt* statement, int place, Bytes value);
  sqlite3_stmt* prepare(const std::string& sql, bool required);
  void step_through(sqlite3_stmt* statement, const Each& each);
  [[noreturn]] void fail() const;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> open(const std::string& path, const char* parameters, int flags) const;

  std::string prefix_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace nccl_skew
