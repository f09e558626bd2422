// The operations with the most wait, overall and for each culprit, reduced to what an arrival chart shows.
#pragma once

#include <map>
#include <vector>

#include "model/report/report.h"
#include "text/json_writer.h"

namespace nccl_skew::html {

class WorstOperations {
 public:
  struct Stall {
    Operation operation;  // with only the calls that are drawn
    std::vector<Interval> errors;
    std::size_t members = 0;
    Nanos first_arrival = 0;
    Total wait = 0;
    Index culprit = kNobody;
    Cause cause = Cause::kArrivalJitter;
  };

  void add(const Operation& operation, const Alignment& alignment);

  // The worst few, and the worst of each finding, by falling wait.
  std::vector<const Stall*> choose(const Report& report) const;
  static bool shows(const Stall& stall, const Finding& finding);
  static void write(JsonWriter& json, const Job& job, const Stall& stall);

 private:
  std::multimap<Total, Stall> overall_;
  std::map<std::pair<Cause, std::uint64_t>, Stall> by_culprit_;
  Total floor_ = 0;  // the most wait of any that `by_culprit_` has let go
};

}  // namespace nccl_skew::html
