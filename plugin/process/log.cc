#include "process/log.h"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <string>

namespace nccl_skew::plugin {

namespace {

void write_harmlessly(std::string_view line) {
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

// It has no formatter, since that may ask for the time zone, and take the C library's lock on it.
class StandardError final : public spdlog::sinks::sink {
  void log(const spdlog::details::log_msg& message) override {
    write_harmlessly(fmt::format("{}: {}\n", message.logger_name, message.payload));
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}
};

}  // namespace

// Each line has a logger of its own, outside the registry, so there is no lock that a fork could copy.
void log_line(std::string_view text) {
  // A pipe that has any room takes this much without blocking.
  std::string line(text.substr(0, PIPE_BUF - 64));
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  spdlog::logger("nccl-skew", std::make_shared<StandardError>()).info(line);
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
