#include "temporary.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "progress_line.h"

namespace nccl_skew::cli {
namespace {

std::array<std::atomic<const char*>, 8> g_unfinished{};

void remove_and_die(int signal) {
  leave_nothing_behind();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void leave_nothing_behind() {
  for (const auto& slot : g_unfinished) {
    if (const char* path = slot) unlink(path);
  }
  end_progress_line();
}

void leave_nothing_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    if (sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL) std::signal(signal, remove_and_die);
  }
}

Temporary::Temporary(const std::string& neighbour, const std::string& extension)
    : path_(fmt::format("{}.{}.tmp{}", neighbour, getpid(), extension)) {
  for (auto& slot : g_unfinished) {
    if (const char* empty = nullptr; slot_ == nullptr && slot.compare_exchange_strong(empty, path_.c_str()))
      slot_ = &slot;
  }
  leave_nothing_on_signals();
}

Temporary::~Temporary() {
  unlink(path_.c_str());
  if (slot_ != nullptr) *slot_ = nullptr;
}

}  // namespace nccl_skew::cli
