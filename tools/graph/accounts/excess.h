// How much longer than its peers something took, each time: a rank's own work, a link's message, a group's transfer.
#pragma once

#include <vector>

#include "model/report/report.h"

namespace nccl_skew {

// The largest value of each step. A long batch lengthens all of a step's work, so only steps are independent evidence.
class Peaks {
 public:
  void add(std::uint32_t step, Nanos size) {
    if (open_ && step != step_) closed_.add(peak_);
    peak_ = open_ && step == step_ ? std::max(peak_, size) : size;
    step_ = step;
    open_ = true;
  }
  Histogram sizes() const;
  Peaks below(Nanos size) const;
  // What it has so far was not told apart into true steps, and counts as one.
  void collapse();
  auto members() { return std::tie(closed_, peak_, step_, open_); }

 private:
  friend class Excess;
  Histogram closed_;
  Nanos peak_ = 0;
  std::uint32_t step_ = 0;
  bool open_ = false;
};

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
  // For what may happen several times in a step.
  void add(const Occurrence& occurrence, std::uint32_t step);
  void merge(const Excess& other);

  const Histogram& sizes() const { return sizes_; }
  void collapse_steps();
  // One size for each step. Nothing if that is `sizes` itself.
  std::optional<Histogram> peaks() const { return repeats_ ? std::optional(peaks_.sizes()) : std::nullopt; }
  // The mean of what they exceeded.
  Nanos usual() const { return usual_ / std::max<Nanos>(static_cast<Nanos>(sizes_.count()), 1); }
  // Without those from this size up.
  Excess below(Nanos size) const;
  // The largest 64 at most, in time order.
  std::vector<Occurrence> occurrences_from(Nanos size) const;
  Timing timing_from(Nanos size) const;
  void prefetch() const {
    nccl_skew::prefetch(sizes_.buckets());
    nccl_skew::prefetch(spans_);
    if (!largest_.empty()) touch(largest_.data());
  }
  auto members() { return std::tie(sizes_, peaks_, repeats_, usual_, largest_, spans_); }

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
  Peaks peaks_;  // until there are repeats, it knows only the last step
  bool repeats_ = false;
  Nanos usual_ = 0;                  // summed
  std::vector<Occurrence> largest_;  // a heap with the smallest on top
  std::vector<Span> spans_;
};

}  // namespace nccl_skew
