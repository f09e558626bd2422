#include "cli/output.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "model/error.h"
#include "model/format.h"
#include "nccl_skew/file.h"
#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::cli {

namespace fs = std::filesystem;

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
  if (replaces || !fs::exists(fs::symlink_status(path_, error))) temporary_.emplace(path_);
  file_.open(temporary_ ? temporary_->path() : path_, std::ios::binary);
  if (!file_) throw Error(fmt::format("cannot write {}: {}", path_, error_text(errno)));
}

std::ostream& Output::stream() { return path_.empty() ? std::cout : file_; }

void Output::commit() {
  stream().flush();
  if (!path_.empty()) file_.close();
  if (!stream() || (temporary_ && std::rename(temporary_->path().c_str(), path_.c_str()) != 0)) {
    throw Error(fmt::format("cannot write {}: {}", path_.empty() ? "standard output" : path_, error_text(errno)));
  }
}

void complain(std::string_view message) { std::cerr << "nccl-skew: " << printable(message) << '\n'; }

}  // namespace nccl_skew::cli
