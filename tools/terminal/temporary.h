#pragma once

#include <atomic>
#include <string>

namespace nccl_skew {

// A file's name. The file is removed when this goes out of scope, and also on Ctrl-C.
class Temporary {
 public:
  // Beside `neighbour`, so that it can be renamed to that.
  explicit Temporary(const std::string& neighbour, const std::string& extension = "");
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  const std::string& path() const { return path_; }

 private:
  friend class TemporaryFolder;
  struct Exactly {
    std::string path;
  };
  explicit Temporary(Exactly name);

  std::string path_;
  std::atomic<const char*>* slot_ = nullptr;
};

// A new folder in $TMPDIR that only this user can enter. It goes the same way, once it is empty.
class TemporaryFolder {
 public:
  TemporaryFolder();

  const std::string& path() const { return folder_.path(); }

 private:
  Temporary folder_;
};

// Removes every Temporary's file and the progress line, for a process that is about to end. Safe in a signal handler.
void leave_nothing_behind();

// Has SIGINT, SIGTERM and SIGHUP do that first, unless they are ignored or handled.
void leave_nothing_on_signals();

}  // namespace nccl_skew
