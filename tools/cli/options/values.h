// The values that options take. All throw UsageError, which names the option.
#pragma once

#include "model/report/report.h"
#include "selection.h"

namespace nccl_skew::cli {

WallTime parse_time(std::string_view option, std::string_view text);
// From 0 to 1.
double parse_share(std::string_view option, std::string_view text);

// A number and one of ns, us, ms, s, m, h, d.
Nanos parse_duration(std::string_view option, std::string_view text);

// In parts per billion.
double parse_drift(std::string_view option, std::string_view text);

// What needs no job, so that a mistake is caught before any trace is read.
Options parse_options(const Selection& selection);
JobChoice choose_job(const Selection& selection);
void choose_members(const Selection& selection, const Job& job, Options& options);

// One --fail-on.
class Limit {
 public:
  explicit Limit(const std::string& text);
  // Says how the report exceeds it. Empty if it does not.
  std::string check(const Report& report) const;
  bool needs_baseline() const { return subject_ == "step"; }

 private:
  std::string check_step(const Report& report) const;

  std::string text_;
  std::string subject_;
  std::optional<Nanos> duration_;
  std::optional<double> share_;
};

}  // namespace nccl_skew::cli
