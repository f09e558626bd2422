#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::live {

inline std::vector<std::string> chunks_in(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string bytes = content.str();
  std::vector<std::string> chunks;
  for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(chunks.back().size()))
    chunks.emplace_back(rest.substr(0, trace::kHeaderBytes + trace::parse_header(rest).stored_bytes));
  return chunks;
}

inline std::vector<std::filesystem::path> traces_under(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".skew") paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace nccl_skew::live
