#include "record/log.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <string>

namespace nccl_skew::plugin {

void log_line(std::string_view text) {
  // A pipe that has any room takes this much without blocking.
  std::string line = "nccl-skew: " + std::string(text.substr(0, PIPE_BUF - 64));
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  line += '\n';

  constexpr int kPatienceMs = 20;
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  if (poll(&room, 1, kPatienceMs) != 1 || (room.revents & POLLOUT) == 0) return;

  // If nobody reads standard error any more, SIGPIPE must not end the job.
  sigset_t pipe;
  sigset_t before;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, &before);
  if (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EPIPE) {
    const timespec no_wait{};
    sigtimedwait(&pipe, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// No lock, since a fork may happen at any time.
bool warn_once(std::string_view text) {
  static std::array<std::atomic<std::size_t>, 64> said{};
  const std::size_t hash = std::hash<std::string_view>()(text) | 1;
  for (auto& slot : said) {
    std::size_t found = 0;
    if (slot.compare_exchange_strong(found, hash)) {
      log_line("warning: " + std::string(text));
      return true;
    }
    if (found == hash) break;
  }
  return false;
}

}  // namespace nccl_skew::plugin
