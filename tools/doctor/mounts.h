#pragma once

#include <istream>
#include <string>
#include <vector>

namespace nccl_skew::doctor {

struct Mount {
  std::string root;  // the folder of its file system that is mounted
  std::string point;
  std::string type;
  std::string options;  // the file system's own
};

// From /proc/self/mountinfo, in its order.
std::vector<Mount> read_mounts(std::istream& lines);

// The one that holds an absolute path with no links in it. Null if none does.
const Mount* mount_of(const std::vector<Mount>& mounts, const std::string& path);

}  // namespace nccl_skew::doctor
