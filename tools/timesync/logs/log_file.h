// Reads a log however it was kept: gzipped or not, with any line endings, in UTF-8 or UTF-16.
#pragma once

#include "collector.h"
#include "util/error.h"

namespace nccl_skew::timesync {

inline constexpr std::size_t kMaxLogLine = 16 << 10;  // a longer line is another program's

// It costs only that file.
class UnreadableLog : public Error {
 public:
  using Error::Error;
};

// Cuts bytes into lines, as they come.
class LineSplitter {
 public:
  explicit LineSplitter(LogCollector& logs) : logs_(logs) {}
  // Throws UnreadableLog if the first bytes are those of a kind of file that has to be converted first.
  void add(std::string_view bytes);
  void finish() { end_line(); }

 private:
  void end_line();

  LogCollector& logs_;
  bool started_ = false;
  bool after_return_ = false;
  std::string line_;
};

// "-" is standard input. Returns whether a time daemon wrote any of it. Throws UnreadableLog.
bool read_log(const std::string& path, LogCollector& logs);

}  // namespace nccl_skew::timesync
