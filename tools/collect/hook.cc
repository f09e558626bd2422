#include "hook.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "nccl_skew/file.h"
#include "outputs/json/json.h"
#include "text/format.h"
#include "util/argv.h"
#include "util/error.h"

namespace nccl_skew::collect {

Hook::Hook(const std::string& command, std::function<void(std::string)> log) : log_(std::move(log)) {
  if (command.empty()) return;
  wordexp_t words{};
  if (wordexp(command.c_str(), &words, WRDE_NOCMD | WRDE_UNDEF) ==
      0) {  // NOLINT(concurrency-mt-unsafe): there is no thread yet
    words_.assign(words.we_wordv, words.we_wordv + words.we_wordc);
    wordfree(&words);
  }
  if (words_.empty())
    throw Error(
        "--on-finding: no shell is run, so give a program and its arguments; put pipes and the like in a script");
  for (const std::string& folder : split(words_[0].find('/') == std::string::npos ? environment("PATH") : ":", ':')) {
    if (access(((folder.empty() ? "" : folder + "/") + words_[0]).c_str(), X_OK) == 0) return;
  }
  throw Error("--on-finding: there is no program {}", words_[0]);
}

void Hook::post(const std::string& job, const Report& report, const Finding& finding) {
  if (words_.empty()) return;
  std::ostringstream text;
  {
    JsonWriter json(text);
    json.object([&] {
      json.field("job", job);
      write_submitter(json, report.job.submitter);
      write_finding(json, report, finding);
    });
  }
  if (!waiting_.post(text.str() + "\n")) log_("--on-finding: too many findings wait for it, so one is left out");
}

// Gives what went wrong. The input is a file, so a command that does not read it cannot block us.
std::string Hook::call(const std::string& input, const std::atomic<bool>& stopping) {
  constexpr long kCloseRange = 436;  // the system call, from Linux 5.9 on
  const FileDescriptor file(memfd_create("finding", MFD_CLOEXEC));
  if (pwrite(file.get(), input.data(), input.size(), 0) != std::ssize(input)) return error_text(errno);
  const std::vector<char*> words = pointers_to(words_);
  const pid_t child = fork();
  if (child == 0) {
    // It gets none of our sockets, locks or blocked signals.
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    setpgid(0, 0);
    dup2(file.get(), STDIN_FILENO);
    for (int descriptor = syscall(kCloseRange, 3, ~0U, 0) == 0 ? 0 : getdtablesize(); descriptor > 3;)
      close(--descriptor);
    execvp(words[0], words.data());
    _exit(127);
  }
  if (child < 0) return error_text(errno);
  int status = 0;
  for (const RawTime start = raw_now(); waitpid(child, &status, WNOHANG) == 0;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    if (!stopping && raw_now() - start < kPatience) continue;
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return "it was killed after 60 s";
  }
  return status == 0         ? ""
         : WIFEXITED(status) ? fmt::format("it exited with {}", WEXITSTATUS(status))
                             : "a signal ended it";
}

void Hook::run(const std::atomic<bool>& stopping) {
  while (!stopping) {
    for (const std::string& input : waiting_.take(100 * kMillisecond)) {
      if (const std::string problem = stopping ? "" : call(input, stopping); !problem.empty())
        log_("--on-finding: " + problem);
    }
  }
}

}  // namespace nccl_skew::collect
