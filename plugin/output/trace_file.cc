#include "output/trace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "nccl_skew/trace/rotation.h"
#include "process/log.h"
#include "process/thread.h"

namespace nccl_skew::plugin {
namespace {

// Leaves the reason for a failure in errno.
FileDescriptor create(const std::string& directory, const std::string& name) {
  int folder_error = 0;
  for (std::size_t end = 1; end <= directory.size(); ++end) {
    if (end < directory.size() && directory[end] != '/') continue;
    if (mkdir(directory.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST && folder_error == 0)
      folder_error = errno;
  }
  FileDescriptor file(open((directory + "/" + name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == ENOENT && folder_error != 0) errno = folder_error;
  return file;
}

std::uint64_t size_limit() {
  const std::string text = environment("NCCL_SKEW_MAX_SIZE");
  const auto limit = trace::parse_size_limit(text);
  if (!limit && !text.empty())
    warn_once("NCCL_SKEW_MAX_SIZE=" + text.substr(0, 80) + " is not 0, or a size of 1M or more such as 2G; using 512M");
  return limit.value_or(trace::Rotation::kDefaultBytes);
}

std::string absolute(const std::string& path) {
  char here[PATH_MAX];
  return path.starts_with('/') || getcwd(here, sizeof here) == nullptr ? path : here + ("/" + path);
}

}  // namespace

void TraceFile::start(std::string directory, std::string name) {
  limit_ = size_limit();
  busy_since_ = raw_now();
  const auto body = [this, directory = std::move(directory), name = std::move(name)] { run(directory, name); };
  if (!start_background_thread("nccl-skew-file", body)) failed_ = true;
}

bool TraceFile::offer(Chunk chunk, bool essential) {
  if (const std::lock_guard lock(mutex_); failed_ || backlog_bytes_ > (essential ? 2 : 1) * kMaxBacklogBytes)
    return false;
  adopt(std::move(chunk));
  return true;
}

void TraceFile::adopt(Chunk chunk) {
  const std::lock_guard lock(mutex_);
  if (failed_) return;
  backlog_bytes_ += chunk->size();
  backlog_.push_back(std::move(chunk));
  changed_.notify_all();
}

std::size_t TraceFile::await_written(RawTime deadline) {
  constexpr Nanos kLongestWrite = 1 * kSecond;
  std::unique_lock lock(mutex_);
  while (!backlog_.empty()) {
    const RawTime until = std::min(deadline, (busy_since_ ? busy_since_ : raw_now()) + kLongestWrite);
    if (raw_now() >= until) break;
    changed_.wait_for(lock, std::chrono::nanoseconds(until - raw_now()), [&] { return backlog_.empty(); });
  }
  return backlog_.size();
}

void TraceFile::fail(const std::string& why) {
  warn_once(why + "; the job goes on without a trace from here");
  const std::lock_guard lock(mutex_);
  failed_ = true;
  backlog_.clear();
  backlog_bytes_ = 0;
  changed_.notify_all();
}

void TraceFile::run(const std::string& directory, const std::string& name) {
  std::string folder = absolute(directory.empty() ? "nccl-skew-traces" : directory);
  FileDescriptor file = create(folder, name);
  if (!file && directory.empty()) {
    const std::string temporary = environment("TMPDIR");
    folder = (temporary.empty() ? "/tmp" : temporary) + "/nccl-skew-traces-" + std::to_string(getuid());
    file = create(folder, name);
  }
  if (!file) {
    const std::string cause = error_text(errno);
    return fail("cannot create a trace in " + folder + " (NCCL_SKEW_DIR): " + cause);
  }
  const std::string path = folder + "/" + name;
  log_line("writing " + path);
  trace::Rotation files(path.substr(0, path.rfind('.')), std::move(file), limit_);

  for (std::unique_lock lock(mutex_);;) {
    busy_since_ = {};
    changed_.wait(lock, [&] { return !backlog_.empty(); });
    const Chunk chunk = backlog_.front();
    busy_since_ = raw_now();
    lock.unlock();
    try {
      files.append(*chunk);
    } catch (const std::runtime_error& error) {
      return fail(error.what());
    }
    lock.lock();
    backlog_.pop_front();
    backlog_bytes_ -= chunk->size();
    changed_.notify_all();
  }
}

}  // namespace nccl_skew::plugin
