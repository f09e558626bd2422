// What the hosts said of their own time: which PHCs failed, and what the daemons claimed.
#pragma once

#include <map>

#include "model/report/report.h"

namespace nccl_skew {

class ClockStatuses {
 public:
  explicit ClockStatuses(const Job& job) : job_(job) {}

  void observe(const Alignment& alignment);
  // Each matter is one warning, however many hosts share it. The report's hosts must have their latest status.
  void add_warnings(Report& report) const;
  // Why no host has a PHC, as ": " and the first host's reason. Empty when there is none.
  std::string reason_for_no_phc() const;

 private:
  struct Matter {
    std::set<Index> hosts;
    std::string example;  // of the first of them

    void add(Index host, const std::string& text);
  };
  std::string name_hosts(const std::set<Index>& hosts) const;

  const Job& job_;
  std::map<trace::PhcState, Matter> phcs_;  // a PHC in use is here only if it is doubted
  std::map<trace::SyncState, Matter> daemons_;
};

}  // namespace nccl_skew
