// Slurm's host lists, such as node[01-04,07],login.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace nccl_skew {

inline constexpr std::size_t kMaxNameLength = 255;

// Only letters, digits, dots, hyphens and underscores, so that neither a shell nor a scheduler reads more into it.
bool is_plain_name(std::string_view name);
// This machine's.
std::string host_name();
// Without its domain. An IPv4 address stays whole.
std::string short_name(const std::string& name);

// Finds hosts by their names in any letter case, with or without a domain.
class HostNames {
 public:
  explicit HostNames(const std::vector<std::string>& names);
  // The same name if it is unknown.
  std::string spelling_of(const std::string& name) const;

 private:
  std::multimap<std::string, std::string> by_short_name_;
};

std::string compress_hosts(const std::vector<std::string>& names);
// Throws Error, also if they and so many `others` are more than 1,048,576.
std::vector<std::string> expand_hosts(std::string_view list, std::size_t others = 0);

}  // namespace nccl_skew
