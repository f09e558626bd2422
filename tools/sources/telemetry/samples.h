// Values as they were read, and what they come to once wraps, resets, gaps and wrong clocks are dealt with.
#pragma once

#include <tuple>

#include "names.h"

namespace nccl_skew {

class Samples {
 public:
  static constexpr std::size_t kMost = std::size_t{1} << 25;

  // Unknown paths are passed over. Throws Error beyond the limit.
  void add(const Keys& keys, std::string_view path, WallTime at, std::string_view value);
  // What this source's clock reads beyond the right time.
  void set_clock_error(const std::string& source, Nanos error) { clock_errors_[source] = error; }
  // Drops all that is not between these right times.
  void keep(WallTime from, WallTime to);
  bool empty() const { return series_.empty(); }

  SwitchTelemetry digest();

  struct Sample {
    WallTime at;
    std::uint64_t value = 0;
  };

 private:
  struct Series {
    Signal signal;
    std::vector<Sample> samples;
  };
  std::string name_of(const std::string& source) const;

  // By source, port, queue and leaf.
  std::map<std::tuple<std::string, std::string, std::string, std::string_view>, Series> series_;
  std::map<std::pair<std::string, std::string>, Port> neighbours_;
  std::map<std::string, std::string> names_;
  std::map<std::string, Nanos> clock_errors_;
  std::size_t count_ = 0;
  std::uint64_t unreadable_ = 0;
};

// Prometheus, jq and some switches write whole numbers as "1.5e+09".
std::optional<std::uint64_t> count_in(std::string_view text);

// `samples` are in order, each at a time of its own.
std::vector<Counter::Span> spans_of(Signal signal, const std::vector<Samples::Sample>& samples);

}  // namespace nccl_skew
