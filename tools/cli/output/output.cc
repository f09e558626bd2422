#include "output.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "cli/options/command.h"
#include "nccl_skew/file.h"
#include "sources/inputs/inputs.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::cli {

namespace fs = std::filesystem;

Output::Output(std::string path, const std::vector<std::string>& inputs) : path_(path == "-" ? "" : std::move(path)) {
  if (path_.empty()) return;
  std::error_code error;
  const bool replaces = fs::is_regular_file(path_, error);
  if (replaces) {
    const bool named =
        std::ranges::any_of(inputs, [&](const std::string& input) { return fs::equivalent(input, path_, error); });
    if (named) throw Error(path_ + ": this is an input, and would be overwritten");
    if (looks_like_trace(head_of(path_)) || (path_.ends_with(".skew") && !fs::is_empty(path_, error)))
      throw Error(path_ + ": this is a trace, and would be overwritten");
    if (access(path_.c_str(), W_OK) != 0 || stat(path_.c_str(), &replaced_.emplace()) != 0)
      throw cannot("write", path_);
    umask(S_IRWXG | S_IRWXO);  // for this and every other working file
    if (const fs::path target = fs::canonical(path_, error); !error) path_ = target;
  }
  if (replaces || !fs::exists(fs::symlink_status(path_, error))) temporary_.emplace(path_);
  file_.open(temporary_ ? temporary_->path() : path_, std::ios::binary);
  if (!file_) throw cannot("write", path_);
}

std::ostream& Output::stream() { return path_.empty() ? std::cout : file_; }

void Output::commit() {
  stream().flush();
  if (!path_.empty()) file_.close();
  if (replaced_ && temporary_) {
    const char* draft = temporary_->path().c_str();
    const bool same_group =
        chown(draft, replaced_->st_uid, replaced_->st_gid) == 0 || chown(draft, geteuid(), replaced_->st_gid) == 0;
    chmod(draft, replaced_->st_mode & (same_group ? 0777 : 0707));
  }
  if (!stream() || (temporary_ && std::rename(temporary_->path().c_str(), path_.c_str()) != 0)) {
    throw cannot("write", path_.empty() ? "standard output" : path_);
  }
}

std::string choose_format(const std::string& asked, const std::string& path, bool has_html) {
  if (!asked.empty()) return asked;
  const std::string ending = lower_case(fs::path(path).extension().string());
  if (ending != ".html" && ending != ".htm") return ending == ".json" ? "json" : "text";
  if (!has_html) throw UsageError("-o {}: this command writes no HTML; give --format", path);
  return "html";
}

void mention(const Skipped& skipped) {
  if (const std::string text = describe(skipped); !text.empty()) complain("skipped " + text);
}

}  // namespace nccl_skew::cli
