#include "nccl_skew/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace nccl_skew {

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

std::string read_small_file(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return {};
  constexpr std::size_t kLimit = std::size_t{64} << 10;
  const auto buffer = std::make_unique_for_overwrite<char[]>(kLimit);
  // The kernel gives its tables a page at a time, and a short value in one reading.
  constexpr ssize_t kShort = 2048;
  std::size_t size = 0;
  for (ssize_t got = kShort; got >= kShort && size < kLimit; size += static_cast<std::size_t>(got))
    got = std::max<ssize_t>(read(file.get(), buffer.get() + size, kLimit - size), 0);
  const std::string text(buffer.get(), size);
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t at = 0; at < text.size(); at += parts.back().size() + 1)
    parts.emplace_back(text.substr(at, text.find(separator, at) - at));
  return parts;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

}  // namespace nccl_skew
