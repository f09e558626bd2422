// Slurm's host lists, such as node[01-04,07],login.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nccl_skew {

inline constexpr std::size_t kMaxNameLength = 255;

// Only letters, digits, dots, hyphens and underscores, so that neither a shell nor a scheduler reads more into it.
bool is_plain_name(std::string_view name);
// Without its domain. An IPv4 address stays whole.
std::string short_name(const std::string& name);

std::string compress_hosts(const std::vector<std::string>& names);
// Throws Error, also if they and so many `others` are more than 1,048,576.
std::vector<std::string> expand_hosts(std::string_view list, std::size_t others = 0);

}  // namespace nccl_skew
