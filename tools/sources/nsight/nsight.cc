// Nsight Systems SQLite exports.
#include "nsight.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <filesystem>
#include <functional>
#include <map>

#include "nccl_events.h"
#include "nsys/nsys.h"
#include "terminal/temporary.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

class Database {
 public:
  explicit Database(const std::string& path) : handle_(nullptr, sqlite3_close) {
    std::string uri = "file:";
    for (const char c : std::filesystem::absolute(path).string())
      uri += std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '/'
                 ? std::string(1, c)
                 : fmt::format("%{:02x}", static_cast<unsigned char>(c));
    sqlite3* opened = nullptr;
    // Immutable: the folder may be read-only, and nothing may be written beside the user's file.
    const int status = sqlite3_open_v2((uri + "?immutable=1").c_str(), &opened,
                                       SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(opened);
    if (status != SQLITE_OK) throw Error(sqlite3_errstr(status));
    // The file is not trusted: a view in it could compute without end.
    sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
    sqlite3_limit(opened, SQLITE_LIMIT_LENGTH, 16 << 20);
  }

  struct Row {
    sqlite3_stmt* statement;
    std::int64_t integer(int column) const { return sqlite3_column_int64(statement, column); }
    std::string text(int column) const {
      const auto* value = sqlite3_column_text(statement, column);
      return value != nullptr ? reinterpret_cast<const char*>(value) : "";
    }
  };

  // False when a table or a column is missing: exports differ by version and by what was traced.
  bool query(const std::string& sql, const std::function<void(Row)>& each) {
    sqlite3_stmt* prepared = nullptr;
    int status = sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
    if (status == SQLITE_ERROR) return false;
    if (status == SQLITE_OK) {
      while ((status = sqlite3_step(prepared)) == SQLITE_ROW) each({prepared});
    }
    if (status != SQLITE_DONE)
      throw Error(fmt::format("the database is truncated or damaged: {}", sqlite3_errmsg(handle_.get())));
    return true;
  }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

NsightSession describe_session(Database& database) {
  NsightSession session;
  database.query("SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME",
                 [&](Database::Row row) { session.started = {row.integer(0)}; });
  database.query("SELECT value FROM TARGET_INFO_SYSTEM_ENV WHERE name = 'Hostname'",
                 [&](Database::Row row) { session.host = row.text(0); });
  database.query("SELECT max(duration) FROM ANALYSIS_DETAILS",
                 [&](Database::Row row) { session.duration = row.integer(0); });
  return session;
}

void read_ranges(Database& database, NcclCalls& calls, NcclEvents& events) {
  database.query(
      "SELECT globalTid, start, end, coalesce(text, value), jsonText FROM NVTX_EVENTS "
      "LEFT JOIN StringIds ON textId = id WHERE jsonText IS NOT NULL ORDER BY start",
      [&](Database::Row row) {
        const Payload payload(row.text(4));
        calls.add(row.integer(0), {row.integer(1), row.integer(2)}, row.text(3), payload);
        events.add(row.integer(0), {row.integer(1), row.integer(2)}, row.text(3), payload);
      });
  events.give_calls(calls);
}

// `path` is the user's file, which `file` may have been exported from.
std::vector<Capture> read_export(const std::string& file, const std::string& path) {
  Database database(file);
  std::map<std::int64_t, Function> functions;
  std::map<std::int64_t, bool> launch_names;
  const bool has_strings =
      database.query("SELECT id, value FROM StringIds WHERE value LIKE 'nccl%' OR value LIKE 'cu%LaunchKernel%'",
                     [&](Database::Row row) {
                       if (const auto function = function_of_kernel(row.text(1))) functions[row.integer(0)] = *function;
                       launch_names[row.integer(0)] = row.text(1).starts_with("cu");
                     });
  if (!has_strings) throw Error("a SQLite database, but not an Nsight Systems export");

  const NsightSession session = describe_session(database);
  const Nanos origin = session.started.ns;
  const std::string& host = session.host;

  std::map<std::pair<std::int64_t, std::int64_t>, Capture> captures;  // by device and process
  std::map<std::pair<std::int64_t, std::int64_t>, std::pair<Capture*, std::size_t>> by_correlation;
  std::map<std::pair<std::int64_t, std::int64_t>, std::deque<ComputeLog::Kernel>> compute;
  const auto take_kernel = [&](Database::Row row) {
    const std::pair gpu(row.integer(2), process_of(row.integer(3)));
    const ComputeLog::Kernel span{static_cast<std::uint64_t>(row.integer(5)), wrapping_add(origin, row.integer(0)),
                                  wrapping_add(origin, row.integer(1))};
    const auto function = functions.find(row.integer(4));
    if (function == functions.end()) return compute[gpu].push_back(span);
    Capture& capture = captures[gpu];
    capture.device = gpu.first;
    by_correlation[{gpu.second, row.integer(5)}] = {&capture, capture.kernels.size()};
    capture.kernels.push_back({.start = span.start,
                               .end = span.end,
                               .function = function->second,
                               .stream = row.integer(6),
                               .correlation = row.integer(5)});
  };
  for (const char* stream : {"streamId", "-1"}) {
    const std::string columns = fmt::format("start, end, deviceId, globalPid, shortName, correlationId, {}", stream);
    if (database.query("SELECT " + columns + " FROM CUPTI_ACTIVITY_KIND_KERNEL", take_kernel)) break;
  }

  std::vector<NcclCalls::Launch> launches;
  database.query("SELECT start, globalTid, correlationId, nameId FROM CUPTI_ACTIVITY_KIND_RUNTIME",
                 [&](Database::Row row) {
                   const auto found = by_correlation.find({process_of(row.integer(1)), row.integer(2)});
                   if (found == by_correlation.end() || !launch_names[row.integer(3)]) return;
                   const auto [capture, place] = found->second;
                   capture->kernels[place].launched = wrapping_add(origin, row.integer(0));
                   launches.push_back({row.integer(1), row.integer(0), capture->device, &capture->kernels[place]});
                 });
  NcclCalls calls;
  NcclEvents events([&](std::uint64_t id) {
    std::string text;
    database.query(fmt::format("SELECT value FROM StringIds WHERE id = {}", id),
                   [&](Database::Row row) { text = row.text(0); });
    return text;
  });
  read_ranges(database, calls, events);
  calls.name_groups(std::move(launches));

  std::vector<Capture> found;
  if (captures.empty()) found = events.captures();
  for (Capture& capture : found) shift_times(capture, origin);
  for (auto& [key, capture] : captures) {
    find_kernel_inputs(capture.kernels, std::move(compute[key]));
    capture.pid = key.second;
    found.push_back(std::move(capture));
  }
  if (found.empty()) {
    throw Error(std::string("this Nsight Systems export has no NCCL kernels") +
                (events.empty() ? "" : ", and only the calls of NCCL's events; trace with --trace=cuda,nccl"));
  }
  for (Capture& capture : found) {
    capture.path = path;
    capture.host = host.empty() ? std::filesystem::path(path).stem().string() : host;
    capture.made_up_host = host.empty();
    capture.has_subgroups = true;
    capture.pid &= 0xffffff;
    capture.descriptions = events.names();
  }
  return found;
}

}  // namespace

NsightSession read_nsight_session(const std::string& path) {
  Database database(path);
  NsightSession session = describe_session(database);
  database.query("SELECT count(end) FROM NVTX_EVENTS",
                 [&](Database::Row row) { session.ranges = static_cast<std::uint64_t>(row.integer(0)); });
  database.query(
      "SELECT start, coalesce(text, value) AS name FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id "
      "WHERE name LIKE '%:% comm=% rank=% peer=%'",
      [&](Database::Row row) { session.marks.emplace_back(row.integer(0), row.text(1)); });
  return session;
}

std::vector<Capture> read_nsight_export(const std::string& path) {
  try {
    return read_export(path, path);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
}

std::vector<Capture> read_nsight_report(const std::string& path) {
  try {
    const std::string nsys = find_nsight("").nsys;
    if (nsys.empty())
      throw Error(
          "an Nsight report needs nsys on the PATH; or export it first with `nsys export --type sqlite --include-json "
          "true`");
    // An export holds the profiled processes' environments.
    const TemporaryFolder folder;
    const Temporary database(folder.path() + "/export", ".sqlite");
    export_report(nsys, path, database.path());
    return read_export(database.path(), path);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
}

}  // namespace nccl_skew
