// Nsight Systems SQLite exports.
#include "nsight.h"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "nccl_events.h"
#include "nsys/nsys.h"
#include "sqlite/sqlite.h"
#include "terminal/temporary.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

NsightSession describe_session(Database& database) {
  NsightSession session;
  database.try_query("SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME",
                     [&](Database::Row row) { session.started = {row.integer(0)}; });
  database.try_query("SELECT value FROM TARGET_INFO_SYSTEM_ENV WHERE name = 'Hostname'",
                     [&](Database::Row row) { session.host = row.text(0); });
  database.try_query("SELECT max(duration) FROM ANALYSIS_DETAILS",
                     [&](Database::Row row) { session.duration = row.integer(0); });
  return session;
}

void read_ranges(Database& database, NcclCalls& calls, NcclEvents& events) {
  database.try_query(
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
  Database database(file, Database::kImmutable);
  std::map<std::int64_t, Function> functions;
  std::map<std::int64_t, bool> launch_names;
  const bool has_strings =
      database.try_query("SELECT id, value FROM StringIds WHERE value LIKE 'nccl%' OR value LIKE 'cu%LaunchKernel%'",
                         [&](Database::Row row) {
                           if (const auto function = function_of_kernel(row.text(1)))
                             functions[row.integer(0)] = *function;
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
    if (database.try_query("SELECT " + columns + " FROM CUPTI_ACTIVITY_KIND_KERNEL", take_kernel)) break;
  }

  std::vector<NcclCalls::Launch> launches;
  database.try_query("SELECT start, globalTid, correlationId, nameId FROM CUPTI_ACTIVITY_KIND_RUNTIME",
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
    database.query(
        "SELECT value FROM StringIds WHERE id = ?", [&](Database::Row row) { text = row.text(0); }, id);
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
  Database database(path, Database::kImmutable);
  NsightSession session = describe_session(database);
  database.try_query("SELECT count(end) FROM NVTX_EVENTS",
                     [&](Database::Row row) { session.ranges = static_cast<std::uint64_t>(row.integer(0)); });
  database.try_query(
      "SELECT start, coalesce(text, value) AS name FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id "
      "WHERE name LIKE '%:% comm=% rank=% peer=%'",
      [&](Database::Row row) { session.marks.emplace_back(row.integer(0), row.text(1)); });
  return session;
}

std::vector<Capture> read_nsight_export(const std::string& path) { return read_export(path, path); }

std::vector<Capture> read_nsight_report(const std::string& path) {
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
}

}  // namespace nccl_skew
