// The history's file. docs/reference/history.md describes its tables.
#pragma once

#include <map>

#include "job_record.h"
#include "sqlite/sqlite.h"
#include "util/error.h"

namespace nccl_skew::history {

inline constexpr int kFormatVersion = 1;

// Where a folder of traces has its own.
std::string path_in(const std::string& folder);

struct Window {
  WallTime from{kMinTime};
  WallTime to{kMaxTime};

  bool operator==(const Window&) const = default;
};

struct Repair {
  WallTime at;
  std::string note;
};

// A file as it was when it was read.
struct FileStamp {
  std::int64_t size = 0;
  WallTime modified;

  bool operator==(const FileStamp&) const = default;
};
using Files = std::map<std::string, FileStamp>;

// Everything throws Error, with the file's name.
class Store {
 public:
  // The file is made for its first job. One that cannot be written is copied into memory. With no path, it starts
  // empty there.
  explicit Store(std::string path);

  bool has_jobs();

  // It replaces any job that shares one of its `processes`, unless that was read more fully.
  void add(const JobRecord& job, const std::vector<std::uint64_t>& processes, const Files& files);
  // Those that ran in that time, the oldest first. With `parts`, they have their GPUs and their hosts' evidence.
  std::vector<JobRecord> jobs(Window window, bool parts);
  std::vector<health::LinkEvidence> links_of(const JobRecord& job);
  WallTime last_end();
  // By host, when its last job began.
  std::map<std::string, WallTime> last_starts();

  Files files();
  std::vector<std::string> files_of(std::int64_t job);
  // Those of jobs whose ids start so.
  std::vector<std::string> files_of_namesakes(const std::string& id);
  void note_files(const Files& of_no_job, const std::vector<std::string>& gone);

  void add_repair(const std::string& host, const Repair& repair);
  // Each host's last, up to that time.
  std::map<std::string, Repair> repairs(WallTime until);

  // The same bytes until a job or a repair is added, or `version` changes.
  std::string remember(std::string_view version, const std::function<std::string()>& make);

 private:
  Error error(std::string_view why) const { return Error("{}: {}", path_, why); }
  void open(bool on_disk);
  void prepare();
  void insert_parts(std::int64_t number, const JobRecord& job);
  void read_parts(std::map<std::int64_t, JobRecord*>& jobs);

  std::string path_;
  bool kept_;
  bool on_disk_ = false;
  std::optional<Database> database_;
};

}  // namespace nccl_skew::history
