#include "mounts.h"

#include <charconv>
#include <sstream>

namespace nccl_skew::doctor {
namespace {

// The kernel writes a space as \040.
std::string unescaped(std::string text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos && at + 4 <= text.size();
       at = text.find('\\', at + 1)) {
    unsigned char code = 0;
    if (std::from_chars(&text[at + 1], &text[at + 4], code, 8).ptr == &text[at + 4])
      text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

}  // namespace

std::vector<Mount> read_mounts(std::istream& lines) {
  std::vector<Mount> mounts;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    Mount mount;
    std::string word;
    words >> word >> word >> word >> mount.root >> mount.point;
    while (words >> word && word != "-") {
    }
    words >> mount.type >> word >> mount.options;
    if (!mount.type.empty())
      mounts.push_back({unescaped(mount.root), unescaped(mount.point), mount.type, mount.options});
  }
  return mounts;
}

const Mount* mount_of(const std::vector<Mount>& mounts, const std::string& path) {
  const Mount* holder = nullptr;
  for (const Mount& mount : mounts) {
    const bool holds = mount.point == "/" || (path + "/").starts_with(mount.point + "/");
    if (holds && (holder == nullptr || mount.point.size() >= holder->point.size())) holder = &mount;
  }
  return holder;
}

}  // namespace nccl_skew::doctor
