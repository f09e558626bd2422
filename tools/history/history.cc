#include "history.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <span>
#include <utility>

#include "analysis/analysis.h"
#include "sources/sources.h"
#include "util/error.h"

namespace nccl_skew::history {

namespace {

namespace fs = std::filesystem;

// They tell a job from any other, however its files are named, copied or cut.
std::vector<std::uint64_t> processes_of(const Job& job) {
  std::vector<std::uint64_t> processes;
  for (const Rank& rank : job.ranks) {
    std::uint64_t key =
        hash_of(rank.stream, rank.pid,
                rank.stream != 0 ? 0 : hash_of(rank.number, job.started.ns, job.hosts[rank.host].origin.ns));
    for (const char c : job.hosts[rank.host].name) key = hash_of(key, c);
    processes.push_back(key);
  }
  return processes;
}

void record(Store& store, OpenedJob& opened, const Files& files, const std::atomic<bool>* cancelled, Outcome& outcome) {
  const Report report = analyse(
      *opened.source,
      {.clock_tolerance = kRecordedClockError, .stretches = opened.source->job().detail, .cancelled = cancelled});
  store.add(record_of(report), processes_of(report.job), files);
  for (const auto* warnings : {&std::as_const(opened.warnings), &report.warnings}) {
    for (const std::string& warning : *warnings)
      outcome.warnings.push_back(fmt::format("job {}: {}", report.job.id, warning));
  }
  outcome.skipped += report.skipped;
  outcome.skipped += opened.skipped;
}

class Reader {
 public:
  Reader(Store& store, const std::vector<std::string>& paths, const Reading& reading)
      : store_(store), reading_(reading), known_(store.files()) {
    std::vector<std::string> absolute;
    for (const std::string& path : paths) {
      std::error_code error;
      absolute.push_back(fs::canonical(path, error));
      if (error) throw Error("{}: {}", path, error.message());
    }
    for (Listed& file : list_inputs(absolute)) {
      struct stat status {};
      if (stat(file.path.c_str(), &status) != 0) continue;
      const FileStamp stamp =
          present_[file.path] = {status.st_size, {status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec}};
      if (const auto old = known_.find(file.path); old == known_.end() || old->second != stamp)
        changed_.push_back(std::move(file));
    }
    for (const auto& [path, stamp] : known_) {
      const auto holds = [&, &file = path](const std::string& folder) { return file.starts_with(folder + "/"); };
      if (!present_.contains(path) && std::ranges::any_of(absolute, holds)) gone_.push_back(path);
    }
  }

  Outcome read() {
    Inputs inputs = identify(changed_);
    outcome_.problems = std::move(inputs.warnings);
    for (const InputFile& file : inputs.files) {
      if (file.kind == FileKind::kBundle && file.named)
        outcome_.problems.push_back(file.path + ": a bundle has only part of a job; give it to report");
    }
    read_own(inputs.files);
    if (std::ranges::any_of(inputs.files, [](const InputFile& file) { return file.kind != FileKind::kTrace; }))
      read_imports(inputs.files);
    // What is plainly no trace is not opened again. Whatever had a problem is, so that it is told again.
    Files foreign;
    for (const Listed& file : changed_) {
      const auto mentions = [&](const std::string& problem) { return problem.starts_with(file.path + ":"); };
      if (!used_.contains(file.path) && std::ranges::none_of(outcome_.problems, mentions))
        foreign[file.path] = present_.at(file.path);
    }
    store_.note_files(foreign, gone_);
    outcome_.skipped[Skip::kFiles] += outcome_.problems.size();
    return std::move(outcome_);
  }

 private:
  // A new file may belong to a job that is known.
  void read_own(std::vector<InputFile> files) {
    std::vector<std::string> problems;
    std::vector<FoundJob> jobs = find_recorded_jobs(files, problems);
    std::set<std::string> paths = to_set(files, &InputFile::path);
    const std::size_t changed = files.size();
    for (const FoundJob& job : known_.empty() ? std::span<const FoundJob>() : jobs) {
      for (const std::string& path : store_.files_of_namesakes(job.name)) {
        if (present_.contains(path) && paths.insert(path).second) files.push_back({path, FileKind::kTrace, false});
      }
    }
    if (files.size() > changed) jobs = find_recorded_jobs(files, problems = {});
    append(outcome_.problems, problems);
    for (FoundJob& job : jobs) read_if_changed(job);
  }

  // Other tools' files do not say which job they are of, so those in the same folders are read again together.
  void read_imports(const std::vector<InputFile>& changed) {
    std::set<fs::path> folders;
    for (const InputFile& file : changed) {
      if (file.kind != FileKind::kTrace) folders.insert(fs::path(file.path).parent_path());
    }
    std::vector<Listed> neighbours;
    for (const auto& [path, stamp] : present_) {
      const auto is_named = [&, &file = path](const InputFile& one) { return one.named && one.path == file; };
      if (!path.ends_with(".skew") && folders.contains(fs::path(path).parent_path()))
        neighbours.push_back({path, std::ranges::any_of(changed, is_named)});
    }
    std::vector<InputFile> files = identify(neighbours).files;
    // A profile beside our own traces is of the same job.
    std::set<fs::path> recorded;
    for (const auto& [path, stamp] : present_) {
      if (path.ends_with(".skew")) recorded.insert(fs::path(path).parent_path());
    }
    Inputs beside;
    std::erase_if(files, [&](const InputFile& file) {
      if (!recorded.contains(fs::path(file.path).parent_path())) return file.kind == FileKind::kBundle;
      beside.files.push_back(file);
      return true;
    });
    leave_out_imports(beside);
    append(outcome_.problems, beside.warnings);
    for (FoundJob& job : find_imported_jobs(files, outcome_.problems)) read_if_changed(job);
  }

  void read_if_changed(FoundJob& job) {
    Files files;
    bool changed = false;
    bool growing = false;
    for (const std::string& path : job.paths) {
      const FileStamp stamp = files[path] = present_.at(path);
      used_.insert(path);
      changed = changed || !known_.contains(path) || known_.at(path) != stamp;
      growing = growing || std::abs(now_ - stamp.modified) < reading_.settled;
    }
    outcome_.growing = outcome_.growing || (changed && growing);
    if (!changed || growing) return;
    OpenedJob opened = std::exchange(job.open, {})();
    // A process that made only a communicator of its own is no job.
    if (opened.source->job().ranks.size() + opened.source->job().missing_ranks.size() < 2)
      return store_.note_files(files, {});
    record(store_, opened, files, reading_.cancelled, outcome_);
  }

  Store& store_;
  const Reading& reading_;
  const WallTime now_ = system_now();
  const Files known_;
  Files present_;
  std::vector<Listed> changed_;
  std::vector<std::string> gone_;
  std::set<std::string> used_;
  Outcome outcome_;
};

}  // namespace

Outcome read_traces(Store& store, const std::vector<std::string>& paths, const Reading& reading) {
  return Reader(store, paths, reading).read();
}

void read_job(Store& store, const std::vector<std::string>& paths, const std::string& id, Outcome& outcome) {
  OpenedJob opened = open_job(paths, id);
  record(store, opened, {}, nullptr, outcome);
}

}  // namespace nccl_skew::history
