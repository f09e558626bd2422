#include "cli/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "model/error.h"
#include "model/format.h"
#include "nccl_skew/file.h"
#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::cli {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> g_unfinished{nullptr};

void remove_and_die(int signal) {
  if (const char* path = g_unfinished) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

Output::Output(std::string path, const std::vector<std::string>& inputs) : path_(path == "-" ? "" : std::move(path)) {
  if (path_.empty()) return;
  std::error_code error;
  const bool replaces = fs::is_regular_file(path_, error);
  if (replaces) {
    const bool named = std::any_of(inputs.begin(), inputs.end(),
                                   [&](const std::string& input) { return fs::equivalent(input, path_, error); });
    if (named || read_small_file(path_).starts_with(trace::kMagic))
      throw Error(path_ + ": this is a trace, and would be overwritten");
    if (const fs::path target = fs::canonical(path_, error); !error) path_ = target;
  }
  if (replaces || !fs::exists(fs::symlink_status(path_, error))) {
    temporary_ = fmt::format("{}.{}.tmp", path_, getpid());
    g_unfinished = temporary_.c_str();
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      if (std::signal(signal, remove_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
  }
  file_.open(temporary_.empty() ? path_ : temporary_, std::ios::binary);
  if (!file_) {
    g_unfinished = nullptr;
    throw Error(fmt::format("cannot write {}: {}", path_, error_text(errno)));
  }
}

Output::~Output() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  g_unfinished = nullptr;
}

std::ostream& Output::stream() { return path_.empty() ? std::cout : file_; }

void Output::commit() {
  stream().flush();
  if (!path_.empty()) file_.close();
  if (!stream() || (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0)) {
    throw Error(fmt::format("cannot write {}: {}", path_.empty() ? "standard output" : path_, error_text(errno)));
  }
}

void complain(std::string_view message) { std::cerr << "nccl-skew: " << printable(message) << '\n'; }

}  // namespace nccl_skew::cli
