// One collective, rank by rank.
#pragma once

#include <optional>
#include <ostream>

#include "model/report/report.h"

namespace nccl_skew {

class Explanation {
 public:
  // With no function, it is the operation with the most wait.
  Explanation(const Options& options, std::optional<Function> function, std::uint64_t sequence)
      : options_(options), function_(function), sequence_(sequence) {}

  void observe(const Segment& segment, const Alignment& alignment);

  // Both throw Error if there is no such operation.
  void write_text(std::ostream& out, const Job& job) const;
  void write_json(std::ostream& out, const Job& job) const;

 private:
  const Operation& chosen() const;

  const Options& options_;
  std::optional<Function> function_;
  std::uint64_t sequence_;
  std::optional<Operation> chosen_;  // of several that fit, the one with the most wait
  std::vector<Interval> errors_;
  Total wait_ = 0;
  Nanos first_arrival_ = 0;
  std::uint64_t candidates_ = 0;
};

}  // namespace nccl_skew
