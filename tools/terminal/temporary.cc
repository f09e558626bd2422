#include "temporary.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "nccl_skew/file.h"
#include "progress_line.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

std::array<std::atomic<const char*>, 256> g_unfinished{};

std::string make_folder() {
  std::string path = std::filesystem::temp_directory_path() / "nccl-skew-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw cannot("make", path);
  return path;
}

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
  for (const auto& slot : g_unfinished) {
    if (const char* path = slot) rmdir(path);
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
    : Temporary(Exactly{fmt::format("{}.{}.tmp{}", neighbour, getpid(), extension)}) {}

TemporaryFolder::TemporaryFolder() : folder_(Temporary::Exactly{make_folder()}) {}

Temporary::Temporary(Exactly name) : path_(std::move(name.path)) {
  for (auto& slot : g_unfinished) {
    if (const char* empty = nullptr; slot_ == nullptr && slot.compare_exchange_strong(empty, path_.c_str()))
      slot_ = &slot;
  }
  leave_nothing_on_signals();
}

Temporary::~Temporary() {
  if (unlink(path_.c_str()) != 0) rmdir(path_.c_str());
  if (slot_ != nullptr) *slot_ = nullptr;
}

}  // namespace nccl_skew
