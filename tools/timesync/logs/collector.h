// Sorts the lines of any number of logs into one series for each clock.
#pragma once

#include <map>

#include "log_line.h"
#include "timesync/series/series.h"
#include "timesync/synce/synce.h"

namespace nccl_skew::timesync {

inline constexpr std::size_t kMaxLogEntries = 50'000'000;  // in all the logs together
inline constexpr std::size_t kMaxStretches = 100'000;      // a clock in a file, anew after each restart

class LogCollector {
 public:
  // Lines that name no host are told apart by their files' paths, less what log rotation adds.
  void begin_file(const std::string& path, WallTime written);
  // Throws Error at a limit.
  void add_line(std::string_view text);
  void skip_long_line() { ++skipped_[Skip::kOverLimit]; }
  // Whether a time daemon wrote anything in the file.
  bool end_file();
  std::size_t useful_files() const { return useful_files_; }
  void warn(std::string text) { warnings_.push_back(std::move(text)); }

  QualityLevels& levels() { return levels_; }

  Gathered finish() &&;

  struct Key {
    std::string host;
    bool from_path = false;
    std::string program;
    std::string clock;

    auto operator<=>(const Key&) const = default;
  };

  // The lines of one clock from one process in one file, while their times run forward.
  struct Stretch {
    std::string pid;
    std::size_t file = 0;
    std::int64_t age = 0;  // from the file's name: higher is older
    Nanos first = 0;
    Nanos last = 0;
    Nanos latest_line = 0;
    std::optional<Nanos> epoch;  // the date at a time of zero
    bool vague_date = false;
    std::vector<Sample> samples;
    std::vector<Event> events;
    std::string source;
  };

 private:
  std::vector<Key> clocks_under(const Key& key) const;
  void record(const Key& key, const LogLine& line, LogEntry entry);
  Stretch& stretch_for(const Key& key, std::string_view pid, Nanos time, bool restarts);

  std::string path_;
  std::string family_;
  std::int64_t age_ = 0;
  WallTime written_;
  std::size_t files_ = 0;
  std::size_t useful_files_ = 0;
  bool useful_ = false;
  std::uint64_t line_ = 0;
  std::uint64_t garbled_ = 0;
  std::uint64_t first_garbled_ = 0;
  std::uint64_t other_lines_ = 0;
  Skipped skipped_;
  std::size_t entries_ = 0;
  std::size_t stretch_count_ = 0;
  std::map<Key, std::vector<Stretch>> stretches_;
  std::vector<std::string> warnings_;
  QualityLevels levels_;
};

// One series from a clock's stretches, or several where daemons ran side by side.
std::vector<Series> join_stretches(const LogCollector::Key& key, std::vector<LogCollector::Stretch> stretches);

}  // namespace nccl_skew::timesync
