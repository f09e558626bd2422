// Small helpers for files and the environment, shared by the plugin and the tool.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace nccl_skew {

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Up to 64 KiB of a file under /proc, /sys or /etc, without trailing white space. Empty when it cannot be read.
std::string read_small_file(const std::string& path);

// The names in a folder, sorted. Empty when it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

// The lines of a short text, or the items of a list such as PATH. A last separator ends the last one.
std::vector<std::string> split(std::string_view text, char separator);

// Empty when unset.
std::string environment(const char* name);

std::string error_text(int error_number);

}  // namespace nccl_skew
