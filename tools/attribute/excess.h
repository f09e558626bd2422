// How much longer than its peers something took, each time: a rank's own work, a link's message, a group's transfer.
#pragma once

#include <vector>

#include "model/report.h"

namespace nccl_skew {

// Smaller excesses are never the subject of a finding.
inline constexpr Nanos kSmallestExcess = 8 * kMicrosecond;

struct Occurrence {
  Nanos time = 0;
  Nanos size = 0;
  Nanos usual = 0;  // what it exceeded
  Origin origin = Origin::kNone;
  bool certain = false;  // measured between true stamps, or larger than the error bound
  std::uint64_t ordinal : 48 = 0;
};

struct Timing {
  Nanos begin = 0;
  Nanos end = 0;
  Pattern pattern = Pattern::kIntermittent;
  std::uint64_t period = 0;
};

class Excess {
 public:
  void add(Occurrence occurrence);
  void merge(const Excess& other);

  const Histogram& sizes() const { return sizes_; }
  // The largest 64 at most, in time order.
  std::vector<Occurrence> occurrences_from(Nanos size) const;
  Timing timing_from(Nanos size) const;
  void prefetch() const {
    nccl_skew::prefetch(sizes_.buckets());
    nccl_skew::prefetch(spans_);
    if (!largest_.empty()) touch(largest_.data());
  }
  auto members() { return std::tie(sizes_, largest_, spans_); }

 private:
  // The first and last occurrences of a half octave of sizes.
  struct Span {
    Nanos first_time;
    Nanos first_size;
    Nanos last_time;
    std::uint64_t first_ordinal;
    std::uint64_t last_ordinal : 48;
    int half_octave : 16;

    static Span of(const Occurrence& first, const Occurrence& last);
    void extend(const Span& other);
  };
  void keep(const Occurrence& occurrence);
  void extend(const Span& span);

  Histogram sizes_;
  std::vector<Occurrence> largest_;  // a heap with the smallest on top
  std::vector<Span> spans_;
};

}  // namespace nccl_skew
