// gnmic's `json` and `event` formats: one document after another, on a line each or indented.
#pragma once

#include "samples.h"

namespace nccl_skew {

class GnmicReader {
 public:
  static constexpr std::size_t kLongestDocument = std::size_t{256} << 20;

  // A message, in the order of the file.
  struct Arrival {
    std::string source;
    WallTime stamped;
  };

  explicit GnmicReader(Samples& samples);
  ~GnmicReader();

  // These throw Error beyond a limit.
  void take_line(std::string_view line);
  void finish();

  // Those since the last call that have only their switch's time.
  std::vector<Arrival> take_arrivals();
  std::uint64_t damaged() const { return damaged_; }

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
  std::string pending_;
  std::uint64_t damaged_ = 0;
};

// Where several switches take turns in one file, their order shows whose clock is far from the median one's.
std::map<std::string, Nanos> clock_errors_by_order(const std::vector<GnmicReader::Arrival>& arrivals);

}  // namespace nccl_skew
