// Bounds true time against the raw clock, for `now()`. docs/reference/time.md has what that assumes.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "nccl_skew/file.h"
#include "nccl_skew/now.h"
#include "nccl_skew/time.h"

namespace nccl_skew::timesync {

struct Bound {
  RawTime raw;
  WallTime time;
  Nanos error = 0;
  double rate = 0;    // of true time against the raw clock, less one
  double growth = 0;  // of the error

  WallTime time_at(RawTime later) const {
    return time + (later - raw) + static_cast<Nanos>(rate * static_cast<double>(later - raw));
  }
};

class Bounder {
 public:
  // The daemon holds its clock, which read `time`, to be within `error` of that source.
  Bound follow(RawTime raw, WallTime time, Nanos error, const std::string& source);
  // With no source. Nothing if it never had one.
  std::optional<Bound> hold(RawTime raw) const;
  void forget() { *this = {}; }

 private:
  std::string source_;
  std::deque<Nanos> errors_;
  std::deque<Bound> anchors_;
};

// The file that `now()` maps. It has no bound once this is gone.
class TimePage {
 public:
  // Throws Error.
  explicit TimePage(const std::string& path);
  TimePage(const TimePage&) = delete;
  TimePage& operator=(const TimePage&) = delete;
  ~TimePage();

  void publish(const std::optional<Bound>& bound);

 private:
  FileDescriptor file_;
  nccl_skew_time_page* page_ = nullptr;
};

}  // namespace nccl_skew::timesync
