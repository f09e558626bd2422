#include "sqlite.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <filesystem>

#include "util/error.h"

namespace nccl_skew {

std::unique_ptr<sqlite3, int (*)(sqlite3*)> Database::open(const std::string& path, const char* parameters,
                                                           int flags) const {
  constexpr int kPatienceMs = 120'000;
  std::string uri = "file:";
  for (const char c : path.empty() ? "none" : std::filesystem::absolute(path).string())
    uri += std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '/'
               ? std::string(1, c)
               : fmt::format("%{:02x}", static_cast<unsigned char>(c));
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2((uri + parameters).c_str(), &opened, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle(opened, sqlite3_close);
  if (status != SQLITE_OK) throw Error(prefix_ + sqlite3_errstr(status));
  for (const int feature :
       {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_TRUSTED_SCHEMA})
    sqlite3_db_config(opened, feature, 0, nullptr);
  sqlite3_busy_timeout(opened, kPatienceMs);
  return handle;
}

Database::Database(const std::string& path, Access access, std::string prefix)
    : prefix_(std::move(prefix)), handle_(nullptr, sqlite3_close) {
  if (access == kImmutable) {
    handle_ = open(path, "?immutable=1", SQLITE_OPEN_READONLY);
    sqlite3_limit(handle_.get(), SQLITE_LIMIT_LENGTH, 16 << 20);
    return;
  }
  handle_ = open(path, access == kMemory ? "?mode=memory" : "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  if (std::error_code error; access == kShared || !std::filesystem::exists(path, error)) return;
  const auto file = open(path, "", SQLITE_OPEN_READONLY);
  sqlite3_backup* copy = sqlite3_backup_init(handle_.get(), "main", file.get(), "main");
  const int status = copy != nullptr ? sqlite3_backup_step(copy, -1) : SQLITE_ERROR;
  sqlite3_backup_finish(copy);
  if (status != SQLITE_DONE) throw Error(prefix_ + sqlite3_errstr(status));
}

void Database::fail() const {
  const int code = sqlite3_errcode(handle_.get());
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_TOOBIG;
  throw Error("{}{}{}", prefix_, damaged ? "the database is truncated or damaged: " : "",
              sqlite3_errmsg(handle_.get()));
}

sqlite3_stmt* Database::prepare(const std::string& sql, bool required) {
  if (const auto known = statements_.find(sql); known != statements_.end()) return known->second.get();
  sqlite3_stmt* statement = nullptr;
  const int status = sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr);
  if (status == SQLITE_ERROR && !required) return nullptr;
  if (status != SQLITE_OK) fail();
  statements_.try_emplace(sql, statement, sqlite3_finalize);
  return statement;
}

void Database::step_through(sqlite3_stmt* statement, const Each& each) {
  const std::unique_ptr<sqlite3_stmt, void (*)(sqlite3_stmt*)> resetter(statement, [](sqlite3_stmt* used) {
    sqlite3_reset(used);
    sqlite3_clear_bindings(used);
  });
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (each) each(Row(statement));
  }
  if (status != SQLITE_DONE) fail();
}

bool Database::try_query(const std::string& sql, const Each& each) {
  sqlite3_stmt* statement = prepare(sql, false);
  if (statement != nullptr) step_through(statement, each);
  return statement != nullptr;
}

void Database::script(const char* sql) {
  if (sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

void Database::transaction(const std::function<void()>& work) {
  script("BEGIN IMMEDIATE");
  try {
    work();
    script("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

// Values outlive the statement's run, so SQLite need not copy them.
void Database::bind(sqlite3_stmt* statement, int place, std::int64_t value) {
  sqlite3_bind_int64(statement, place, value);
}
void Database::bind(sqlite3_stmt* statement, int place, double value) { sqlite3_bind_double(statement, place, value); }
void Database::bind(sqlite3_stmt* statement, int place, std::string_view value) {
  sqlite3_bind_text64(statement, place, value.empty() ? "" : value.data(), value.size(), nullptr, SQLITE_UTF8);
}
void Database::bind(sqlite3_stmt* statement, int place, Bytes value) {
  sqlite3_bind_blob64(statement, place, value.data.data(), value.data.size(), nullptr);
}

std::int64_t Database::Row::integer(int column) const { return sqlite3_column_int64(statement_, column); }
double Database::Row::real(int column) const { return sqlite3_column_double(statement_, column); }
bool Database::Row::is_null(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }
std::string Database::Row::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes != nullptr ? std::string(bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))) : "";
}

}  // namespace nccl_skew
