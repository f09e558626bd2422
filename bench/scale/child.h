// Runs a command as a user would, and measures it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace scale {

inline constexpr int kOpenFiles = 1024;

struct Run {
  double seconds = 0;
  double cpu_seconds = 0;  // with its descendants'
  double peak_bytes = 0;   // of the largest process
  double disk_bytes = 0;   // that the page cache did not have
  std::string out;
  std::string errors;
};

// The child may have kOpenFiles open, and cannot raise that. Throws unless it exits with 0.
Run run_child(const std::vector<std::string>& command);

// The nccl-skew that was built with this program.
inline std::string tool_path() { return std::filesystem::read_symlink("/proc/self/exe").replace_filename("nccl-skew"); }

// Takes the folder's files out of the page cache. Gives their size.
double evict(const std::filesystem::path& folder);

}  // namespace scale
