// Turns one job's successive reports into findings that begin and end.
#pragma once

#include <functional>
#include <map>

#include "model/report/report.h"

namespace nccl_skew::collect {

class FindingLog {
 public:
  // Leaves in the report only the findings that go on. Returns a line for each that began or ended.
  // `coverage` is the share of the report's time that was analysed.
  std::vector<std::string> update(Report& report, double coverage, Nanos now,
                                  const std::function<void(const Finding&)>& began = {});
  std::vector<std::string> end_all(std::string_view why);

 private:
  struct Entry {
    bool active = false;
    bool announced = false;
    std::optional<Nanos> standing_since;
    Nanos last_occurrence = 0;  // in job time
    Nanos reported = 0;         // by the caller's clock
    std::string summary;
  };
  std::map<std::string, Entry> entries_;  // by finding id
};

}  // namespace nccl_skew::collect
