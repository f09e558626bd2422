// Finds the files under the user's paths, and tells their kinds from their content.
#pragma once

#include <string>
#include <vector>

#include "other_runs.h"

namespace nccl_skew {

enum class FileKind { kTrace, kJson, kSqlite, kNsightReport, kFlightRecorder, kInspector, kBundle };

struct InputFile {
  std::string path;
  FileKind kind;
  bool named;  // by the user, and not merely found in a folder
};

struct Inputs {
  std::vector<InputFile> files;
  std::vector<std::string> warnings;  // one for each file that is passed over, unless it is plainly no trace
};

inline constexpr std::string_view kBundleMagic = "\x89SKB 1\n";
inline constexpr int kMaxFolderDepth = 8;
// A folder's history is no input.
inline constexpr std::string_view kHistoryName = ".nccl-skew-history.sqlite";

// In order of their names. A folder that is not entered stands for its files. Throws Error.
std::vector<std::string> files_under(const std::string& folder);

// The first 16 KiB of its text.
std::string head_of(const std::string& path);
// Ours, PyTorch's of either kind, Inspector's, or an Nsight export.
bool looks_like_trace(const std::string& head);

struct Listed {
  std::string path;
  bool named;
};

// It opens no file. Throws for a path that is missing.
std::vector<Listed> list_inputs(const std::vector<std::string>& paths);
// A file that is empty or foreign gets a warning if it was named or looks meant for us.
Inputs identify(const std::vector<Listed>& files);
// Both. It throws if no file is of use.
Inputs find_inputs(const std::vector<std::string>& paths);

// Another tool's files cannot be read beside our own traces.
void leave_out_imports(Inputs& inputs);

}  // namespace nccl_skew
