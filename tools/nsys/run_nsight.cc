#include "run_nsight.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>

#include "installation.h"
#include "nccl_skew/file.h"
#include "util/argv.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

std::vector<std::string> environment_for(const std::string& program) {
  std::vector<std::string> variables;
  if (const std::string libraries = libraries_for(program); !libraries.empty())
    variables.push_back("LD_LIBRARY_PATH=" + libraries);
  for (const char* name : {"PATH", "HOME", "TMPDIR", "LANG"}) {
    if (const std::string value = environment(name); !value.empty()) variables.push_back(name + ("=" + value));
  }
  return variables;
}

std::string read_tail(int fd) {
  constexpr std::size_t kKept = 600;
  std::string tail;
  char buffer[4096];
  for (ssize_t size = 0; (size = read(fd, buffer, sizeof buffer)) > 0 || (size < 0 && errno == EINTR);) {
    for (ssize_t i = 0; i < size; ++i) {
      const bool space = std::isspace(static_cast<unsigned char>(buffer[i])) != 0;
      if (!space || (!tail.empty() && tail.back() != ' ')) tail += space ? ' ' : buffer[i];
    }
    tail.erase(0, tail.size() - std::min(tail.size(), kKept));
  }
  return tail;
}

bool write_text(const char* path, std::string_view text) {
  const FileDescriptor file(open(path, O_WRONLY | O_CLOEXEC));
  return file && write(file.get(), text.data(), text.size()) == std::ssize(text);
}

// As after fork, `body` may only make system calls. Negative if there is no child.
pid_t start_child(Sight sight, const std::function<int()>& body) {
  const std::string users = fmt::format("{0} {0} 1", geteuid());
  const std::string groups = fmt::format("{0} {0} 1", getegid());
  int flags = sight == Sight::kOwnProcesses ? CLONE_NEWPID | CLONE_NEWNS : 0;
  std::function<int()> child = [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the first process of a namespace is deaf to Ctrl-C
    const bool mapped = (flags & CLONE_NEWUSER) == 0 ||
                        (write_text("/proc/self/setgroups", "deny") && write_text("/proc/self/uid_map", users) &&
                         write_text("/proc/self/gid_map", groups));
    const bool ready = flags == 0 || (mapped && mount("none", "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
                                      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0);
    return ready ? body() : 1;
  };
  std::vector<char> stack(256 << 10);
  const auto attempt = [&] {
    return clone([](void* own) { return (*static_cast<std::function<int()>*>(own))(); }, stack.data() + stack.size(),
                 flags | SIGCHLD, &child);
  };
  const pid_t pid = attempt();
  if (pid >= 0 || flags == 0) return pid;
  flags |= CLONE_NEWUSER;
  return attempt();
}

bool succeeds(pid_t child) {
  int status = -1;
  while (child >= 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace

bool can_hide_processes() {
  return succeeds(start_child(Sight::kOwnProcesses, [] { return 0; }));
}

void run_nsight(const std::vector<std::string>& command, const std::string& product, Sight sight) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw cannot("make", "a pipe");
  const FileDescriptor from_child(ends[0]);
  FileDescriptor to_parent(ends[1]);
  const FileDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const std::vector<std::string> variables = environment_for(command.front());
  const std::vector<char*> words = pointers_to(command);
  const std::vector<char*> settings = pointers_to(variables);
  const pid_t child = start_child(sight, [&] {
    dup2(nothing.get(), STDIN_FILENO);
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(to_parent.get(), fd);
    execve(words.front(), words.data(), settings.data());
    constexpr std::string_view kWhy = "this machine cannot run it";
    return write(STDERR_FILENO, kWhy.data(), kWhy.size()) < 0 ? 126 : 127;
  });
  if (child < 0) throw cannot("run", command.front());
  to_parent = FileDescriptor();

  const std::string said = read_tail(from_child.get());
  std::error_code error;
  if (!succeeds(child) || std::filesystem::file_size(product, error) == 0 || error)
    throw Error("{} failed: {}", command.front(), said.empty() ? "it gave no reason" : said);
}

void export_report(const std::string& nsys, const std::string& report, const std::string& database) {
  std::vector<std::string> command{nsys,
                                   "export",
                                   "--include-json=true",
                                   "--type=sqlite",
                                   "--force-overwrite=true",
                                   "--quiet=true",
                                   "-o",
                                   std::filesystem::absolute(database),
                                   std::filesystem::absolute(report)};
  try {
    run_nsight(command, database);
  } catch (const Error&) {  // as in 2022.4, which lacks that option
    command.erase(command.begin() + 2);
    run_nsight(command, database);
  }
}

}  // namespace nccl_skew
