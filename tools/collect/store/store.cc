#include "store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "nccl_skew/number.h"
#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew::collect {
namespace {

namespace fs = std::filesystem;

// What cannot be listed leaves `whole` false.
std::vector<fs::path> list(const fs::path& folder, bool& whole) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
    paths.push_back(at->path());
  whole = whole && !error;
  return paths;
}

}  // namespace

struct Store::File {
  fs::path path;
  std::uint64_t stream = 0;
  std::uint64_t part = 0;
  std::uint64_t bytes = 0;
  WallTime changed;
};

Store::Store(const std::string& directory, Retention retention)
    : directory_(fs::absolute(directory)), retention_(retention) {
  std::error_code error;
  const bool created = fs::create_directories(directory_, error);
  if (error) throw cannot("create", directory, error.value());
  lock_ = FileDescriptor(open((directory_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock_) throw cannot("write in", directory);
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error("another collector is using {}", directory);
  if (created) syncfs(lock_.get());
  sweep();
}

// Open parts cannot be removed, so together they stay well within the limit.
std::uint64_t Store::part_bytes() const {
  return std::clamp<std::uint64_t>(retention_.bytes / 4 / std::max<std::size_t>(open_.size(), 1), 16 << 10, 16 << 20);
}

// Only files with the names that a collector gives, so nothing else in the folder is ever removed.
std::vector<Store::File> Store::list_files() {
  std::vector<File> files;
  std::vector<fs::path> paths;
  bool whole = true;
  for (const fs::path& job : list(directory_, whole)) {
    std::error_code error;
    if (job.filename().string().starts_with(kJobPrefix) && fs::is_directory(fs::symlink_status(job, error)))
      append(paths, list(job, whole));
    whole = whole && !error;
  }
  if (whole) last_parts_.clear();
  for (const fs::path& path : paths) {
    const std::string name = path.filename();
    const auto dots = std::ranges::count(name, '.');
    if (!name.ends_with(kExtension) || (dots != 3 && dots != 4)) continue;
    File file{path};
    fs::path stem = fs::path(file.path).replace_extension();
    const auto part = dots == 4 ? parse_number<std::uint64_t>(stem.extension().string().substr(1)) : file.part;
    if (dots == 4) stem.replace_extension();
    struct stat status {};
    const std::string stream = stem.extension();
    const auto id = stream.size() == 17 ? parse_number<std::uint64_t>(stream.substr(1), 16) : std::nullopt;
    if (!part || !id || lstat(file.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    file.part = *part;
    file.stream = *id;
    file.bytes = static_cast<std::uint64_t>(status.st_size);
    file.changed = {status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec};
    Part& last = last_parts_[file.stream];
    if (file.part >= last.number) last = {stem, file.part};
    files.push_back(std::move(file));
  }
  return files;
}

void Store::sweep() {
  std::vector<File> files = list_files();
  std::set<fs::path> running;
  for (const auto& [id, stream] : open_) running.insert(fs::path(stream->stem_).parent_path());
  std::map<fs::path, WallTime> job_changed;
  counts_.stored_bytes = 0;
  for (const File& file : files) {
    WallTime& changed = job_changed[file.path.parent_path()];
    changed = std::max(changed, file.changed);
    counts_.stored_bytes += file.bytes;
  }
  const auto runs = [&](const File& file) { return running.contains(file.path.parent_path()); };
  // An ended job's files are all as old as its newest, so that it goes whole.
  for (File& file : files) {
    if (!runs(file)) file.changed = job_changed.at(file.path.parent_path());
  }
  std::ranges::sort(files, {}, &File::changed);
  std::stable_partition(files.begin(), files.end(), std::not_fn(runs));

  const std::uint64_t goal = full() ? retention_.bytes / 10 * 9 : retention_.bytes;
  std::set<fs::path> doomed;
  for (const File& file : files) {
    const fs::path job = file.path.parent_path();
    const bool old = retention_.age && system_now() - file.changed > *retention_.age;
    const auto writer = open_.find(file.stream);
    if (writer != open_.end() && writer->second->part_ == file.part) continue;
    if (!old && counts_.stored_bytes <= goal && !doomed.contains(job)) continue;
    if (unlink(file.path.c_str()) != 0) continue;
    if (!runs(file)) doomed.insert(job);
    counts_.stored_bytes -= file.bytes;
    ++counts_.removed_files;
  }
  for (const fs::path& job : doomed) rmdir(job.c_str());
}

}  // namespace nccl_skew::collect
