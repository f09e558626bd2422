#include "cli/temporary.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace nccl_skew::cli {
namespace {

std::array<std::atomic<const char*>, 8> g_unfinished{};

void remove_and_die(int signal) {
  for (const auto& slot : g_unfinished) {
    if (const char* path = slot) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

Temporary::Temporary(const std::string& neighbour, const std::string& extension)
    : path_(fmt::format("{}.{}.tmp{}", neighbour, getpid(), extension)) {
  for (auto& slot : g_unfinished) {
    if (const char* empty = nullptr; slot_ == nullptr && slot.compare_exchange_strong(empty, path_.c_str()))
      slot_ = &slot;
  }
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (const auto before = std::signal(signal, remove_and_die); before != SIG_DFL) std::signal(signal, before);
  }
}

Temporary::~Temporary() {
  unlink(path_.c_str());
  if (slot_ != nullptr) *slot_ = nullptr;
}

}  // namespace nccl_skew::cli
