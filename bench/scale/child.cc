#include "scale/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "nccl_skew/file.h"
#include "util/argv.h"

namespace scale {
namespace {

using nccl_skew::FileDescriptor;

void require(bool done, const std::string& action) {
  if (!done) throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

std::string content_of(const FileDescriptor& file) {
  std::string bytes(static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END)), '\0');
  require(pread(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes), "read a child's output");
  return bytes;
}

}  // namespace

Run run_child(const std::vector<std::string>& command) {
  const std::vector<char*> words = nccl_skew::pointers_to(command);
  const FileDescriptor out(memfd_create("out", MFD_CLOEXEC));
  const FileDescriptor errors(memfd_create("errors", MFD_CLOEXEC));
  require(out && errors, "keep a child's output");

  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) {
    const rlimit limit{kOpenFiles, kOpenFiles};
    if (dup2(out.get(), STDOUT_FILENO) >= 0 && dup2(errors.get(), STDERR_FILENO) >= 0 &&
        setrlimit(RLIMIT_NOFILE, &limit) == 0)
      execvp(words[0], words.data());
    std::perror(words[0]);
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  require(wait4(child, &status, 0, &usage) == child, "wait for " + command[0]);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (status != 0) {
    throw std::runtime_error(
        fmt::format("`{}` ended with {} {}\n{}", fmt::join(command, " "), WIFEXITED(status) ? "status" : "signal",
                    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), content_of(errors)));
  }
  return {.seconds = elapsed.count(),
          .cpu_seconds = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime),
          .peak_bytes = static_cast<double>(usage.ru_maxrss) * 1024,
          .disk_bytes = static_cast<double>(usage.ru_inblock) * 512,
          .out = content_of(out),
          .errors = content_of(errors)};
}

double evict(const std::filesystem::path& folder) {
  // Pages that are still to be written would stay.
  const FileDescriptor anchor(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  require(anchor && syncfs(anchor.get()) == 0, "write out " + folder.string());
  double bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const FileDescriptor file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    require(file && (errno = posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED)) == 0,
            "evict " + entry.path().string());
    bytes += static_cast<double>(entry.file_size());
  }
  return bytes;
}

}  // namespace scale
