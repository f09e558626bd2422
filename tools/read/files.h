// Finds the files under the user's paths, and tells their kinds from their content.
#pragma once

#include <string>
#include <vector>

namespace nccl_skew {

enum class FileKind { kTrace, kJson, kSqlite };

struct InputFile {
  std::string path;
  FileKind kind;
  bool named;  // by the user, and not merely found in a folder
};

struct Inputs {
  std::vector<InputFile> files;
  std::vector<std::string> warnings;
};

inline constexpr int kMaxFolderDepth = 8;

// In order of their names. Throws Error.
std::vector<std::string> files_under(const std::string& folder);

// Throws for a path that is missing, and for a named file that is empty or foreign. Foreign files in a folder are
// passed over.
Inputs find_inputs(const std::vector<std::string>& paths);

}  // namespace nccl_skew
