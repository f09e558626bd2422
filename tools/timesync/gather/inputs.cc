#include "inputs.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "from_record.h"
#include "from_trace.h"
#include "sources/inputs/inputs.h"
#include "sources/sources.h"
#include "text/format.h"
#include "timesync/logs/logs.h"
#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew::timesync {
namespace {

namespace fs = std::filesystem;

bool is_trace(const std::string& head) { return looks_like_trace(head) || head.starts_with("NVIDIA Tegra Profiler"); }

// A job's folder may hold checkpoints, and /var/log a sparse lastlog of terabytes.
bool is_binary(std::string head) {
  if (head.empty()) return false;
  std::erase(head, '\0');
  const auto odd = std::ranges::count_if(head, [](unsigned char c) { return c < '\t' || c >= 0x7f; });
  return odd * 4 >= std::ssize(head) || head.starts_with("PK\3\4");
}

class Sorter {
 public:
  void add(const std::string& path) {
    std::error_code error;
    const fs::file_status status = path == "-" ? fs::file_status(fs::file_type::fifo) : fs::status(path, error);
    if (error) throw Error("{}: {}", path, error.message());
    if (fs::is_directory(status)) {
      add_folder(path);
    } else if (fs::is_regular_file(status) && is_trace(head_of(path))) {
      traces.push_back(path);
    } else if (!fs::is_regular_file(status) && !fs::is_fifo(status)) {
      throw Error(path +
                  ": not a file, a folder or a pipe; with no PATH, `nccl-skew clock` watches this machine's devices");
    } else if (fs::is_regular_file(status) && QualityLevels::is_capture(head_of(path))) {
      add_capture(path);
    } else if (!add_log(path)) {
      problems.push_back(fmt::format("{}: {}", path == "-" ? "standard input" : path,
                                     fs::is_regular_file(status) && fs::is_empty(path, error)
                                         ? "the file is empty"
                                         : "not a trace, and no line of it is a sample or an event of ptp4l, phc2sys, "
                                           "ts2phc, synce4l or chrony, with its time"));
    }
  }

  LogCollector logs;
  std::vector<std::string> traces;
  std::vector<std::string> problems;
  Gathered watched;
  std::size_t captures = 0;

 private:
  // False only for a file that was read, and held nothing.
  bool add_log(const std::string& path) {
    std::error_code ignored;
    if (!known_.insert(fs::weakly_canonical(path, ignored)).second) return true;
    try {
      return read_log(path, logs);
    } catch (const UnreadableLog& error) {
      problems.emplace_back(error.what());
      return true;
    }
  }

  void add_capture(const std::string& path) {
    try {
      logs.levels().read_capture(path) ? void(++captures)
                                       : problems.push_back(path + ": this capture has no ESMC frame");
    } catch (const Error& error) {
      problems.push_back(path + ": " + error.what());
    }
  }

  void add_folder(const std::string& folder) {
    constexpr std::size_t kRecordBytes = 4 << 20;
    const std::size_t before = logs.useful_files() + captures;
    const bool has_records = gather_from_records(folder, kRecordBytes, watched);
    bool has_traces = false;
    for (const std::string& file : files_under(folder)) {
      const std::string head = head_of(file);
      if (is_trace(head)) {
        has_traces = true;
      } else if (QualityLevels::is_capture(head)) {
        add_capture(file);
      } else if (!is_binary(head) || file.ends_with(".xz") || file.ends_with(".zst") || file.ends_with(".bz2")) {
        add_log(file);
      }
    }
    if (has_traces) traces.push_back(folder);
    if (!has_traces && !has_records && logs.useful_files() + captures == before)
      problems.push_back(folder + ": no traces or time daemons' logs in this folder");
  }

  std::set<fs::path> known_;
};

}  // namespace

bool is_log(const std::string& path) {
  if (std::error_code error; path == "-" || !fs::is_regular_file(path, error)) return false;
  try {
    LogCollector logs;
    return read_log(path, logs);
  } catch (const UnreadableLog&) {
    return true;
  }
}

Gathered gather(const std::vector<std::string>& paths, const std::string& job_id) {
  Sorter sorter;
  for (const std::string& path : paths) sorter.add(path);
  const bool has_logs = sorter.logs.useful_files() > 0;
  append(sorter.problems, sorter.watched.warnings);
  if (!has_logs && sorter.traces.empty() && sorter.captures == 0 && sorter.watched.readings.empty())
    throw Error(sorter.problems.empty() ? paths.front() + ": its records have no reading yet"
                                        : sorter.problems.front());
  Gathered gathered = std::move(sorter.logs).finish();
  if (!has_logs) gathered.subject.clear();
  if (sorter.captures > 0) list_item(gathered.subject, format_count(sorter.captures, "capture"), " and ");
  if (!sorter.watched.readings.empty())
    list_item(gathered.subject, format_count(sorter.watched.readings.size(), "watched host"), " and ");
  gathered.readings = std::move(sorter.watched.readings);
  std::ranges::move(sorter.watched.series, std::back_inserter(gathered.series));
  gathered.skipped[Skip::kFiles] = sorter.problems.size();
  std::vector<std::string>& warnings = gathered.warnings;
  append(warnings, sorter.problems);
  if (!sorter.traces.empty()) {
    const OpenedJob opened = open_job(sorter.traces, job_id);
    append(warnings, opened.warnings);
    gathered.skipped += opened.skipped;
    gathered.subject = "job " + opened.source->job().id + (gathered.subject.empty() ? "" : " and " + gathered.subject);
    gather_from_trace(*opened.source, gathered);
  } else if (!job_id.empty()) {
    warnings.emplace_back("--job chooses among traces, and these are logs");
  }
  return gathered;
}

}  // namespace nccl_skew::timesync
