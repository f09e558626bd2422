// Takes aligned segments one after another, and makes the report.
#pragma once

#include "attribute/clock_judge.h"
#include "attribute/ledger.h"
#include "attribute/work.h"
#include "model/source.h"

namespace nccl_skew {

class Attribution {
 public:
  Attribution(const Job& job, const Options& options);

  // Fills in each visit's release and blame.
  void add(Segment& segment, const Alignment& alignment);
  Report conclude(const Losses& losses) const;

 private:
  void count(const Operation& operation);
  void count_skew(const Operation& operation, const Alignment& alignment);
  void add_warnings(Report& report, const Losses& losses) const;

  const Job& job_;
  const Options& options_;
  Accounts accounts_;
  Roles roles_;
  NetworkMeter network_;
  WorkMeter work_;
  Ledger ledger_;
  ClockJudge clocks_;
  Report totals_;
  bool timed_ = false;
  std::uint64_t mismatched_ = 0;
};

}  // namespace nccl_skew
