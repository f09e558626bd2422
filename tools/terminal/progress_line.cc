#include "progress_line.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <iostream>
#include <mutex>
#include <optional>
#include <thread>

#include "nccl_skew/file.h"
#include "util/progress.h"

namespace nccl_skew {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kDelay = 1s;
constexpr auto kRefresh = 100ms;
constexpr std::string_view kErase = "\r\x1b[K";

// A signal handler can take no lock, so these are all that it shares with the painter.
std::atomic<bool> g_ended = false;
std::atomic<bool> g_painting = false;
std::atomic<bool> g_shown = false;

void put(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void erase() {
  if (g_shown.exchange(false)) put(kErase);
}

void paint(std::string line) {
  // A job in the background would write over the shell's prompt.
  if (const pid_t front = tcgetpgrp(STDERR_FILENO); front > 0 && front != getpgrp()) return;
  // A line that wraps cannot be erased.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1U));
  g_painting = true;
  if (!g_ended) {
    g_shown = true;
    put("\r" + line + "\x1b[K");
  }
  g_painting = false;
}

std::string describe(const char* task, std::uint64_t done, std::uint64_t total, std::chrono::duration<double> spent) {
  if (total == 0) return fmt::format("{}: {:.0f} s so far", task, spent.count());
  const double share = std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
  std::string line = fmt::format("{}: {:.0f}%", task, std::floor(100 * share));
  if (share == 0 || share == 1) return line;
  const double left = spent.count() * (1 - share) / share;
  return line +
         (left < 100 ? fmt::format(", {:.0f} s left", std::ceil(left)) : fmt::format(", {:.0f} min left", left / 60));
}

// Stands before a stream's own buffer, and has each write go through `around`.
class Gate : public std::streambuf {
 public:
  using Around = std::function<void(std::string_view text, const std::function<void()>& write)>;

  Gate(std::ostream& stream, Around around) : stream_(stream), inner_(stream.rdbuf(this)), around_(std::move(around)) {}
  ~Gate() override { stream_.rdbuf(inner_); }

 private:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    std::streamsize written = 0;
    if (count > 0) around_({text, static_cast<std::size_t>(count)}, [&] { written = inner_->sputn(text, count); });
    return written;
  }
  int_type overflow(int_type value) override {
    if (value == traits_type::eof()) return traits_type::not_eof(value);
    const char c = traits_type::to_char_type(value);
    return xsputn(&c, 1) == 1 ? value : traits_type::eof();
  }
  int sync() override { return inner_->pubsync(); }

  std::ostream& stream_;
  std::streambuf* inner_;
  Around around_;
};

// A pipe's reader may pass it on to the terminal.
bool output_may_show() {
  struct stat about {};
  return isatty(STDOUT_FILENO) == 1 || (fstat(STDOUT_FILENO, &about) == 0 && S_ISFIFO(about.st_mode));
}

}  // namespace

class ProgressLine::Painter {
 public:
  Painter() {
    const Gate::Around around = [this](std::string_view text, const std::function<void()>& write) {
      const std::scoped_lock lock(mutex_);
      erase();
      write();
      written_ = Clock::now();
      mid_line_ = text.back() != '\n';
    };
    errors_.emplace(std::cerr, around);
    if (output_may_show()) output_.emplace(std::cout, around);
    // The thread takes no signals: `collect` waits for its own, and a handler waits for the painting to end.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_ = std::jthread([this](const std::stop_token& stop) { follow(stop); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

 private:
  void follow(const std::stop_token& stop) {
    const char* last_task = nullptr;
    std::uint64_t last_done = 0;
    Clock::time_point begun;
    std::unique_lock lock(mutex_);
    while (!stopped_.wait_for(lock, stop, kRefresh, [&] { return stop.stop_requested(); })) {
      const char* task = g_progress.task;
      const std::uint64_t done = g_progress.done;
      const Clock::time_point now = Clock::now();
      if (task != last_task || done < last_done) begun = now;
      last_task = task;
      last_done = done;
      if (task == nullptr || mid_line_ || now - std::max(begun, written_) < kDelay) {
        erase();
      } else {
        paint(describe(task, done, g_progress.total, now - begun));
      }
    }
    erase();
  }

  std::mutex mutex_;
  std::condition_variable_any stopped_;
  Clock::time_point written_;
  bool mid_line_ = false;
  std::optional<Gate> errors_;
  std::optional<Gate> output_;
  std::jthread thread_;
};

ProgressLine::ProgressLine() {
  if (isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb") painter_ = std::make_unique<Painter>();
}

ProgressLine::~ProgressLine() = default;

void end_progress_line() {
  g_ended = true;
  // Not for ever: the painter may be blocked on a terminal that Ctrl-S has stopped, as another write would be.
  for (int waited = 0; g_painting && waited < 100; ++waited) poll(nullptr, 0, 1);
  if (!g_painting) erase();
}

}  // namespace nccl_skew
