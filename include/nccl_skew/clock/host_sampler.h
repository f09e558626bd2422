// Chooses a host's PHC and samples it, with what the time daemons claim. Where no PHC will do, it says why, and tries
// again later.
#pragma once

#include <deque>

#include "nccl_skew/clock/phc_watch.h"
#include "nccl_skew/host_turn.h"

namespace nccl_skew::clock {

class HostSampler {
 public:
  // Two samplers of a host may read its PHC, each once in this time: under 16 readings a second in all. AWS allows a
  // device 125, and the time daemon needs them.
  static constexpr Nanos kInterval = 130 * kMillisecond;
  static constexpr Nanos kStatusInterval = kSecond;
  static constexpr Nanos kFirstRetry = 2 * kSecond;  // doubles up to a minute

  struct Settings {
    std::string host;
    std::string phc;  // "off", a device, an interface or an RDMA device; empty or "auto" chooses
    std::string gpu_pci;
  };
  explicit HostSampler(Settings settings) : settings_(std::move(settings)) {}

  // Does what is due, and gives the new records. It may wait for a daemon.
  std::vector<trace::Record> step();
  RawTime next_step() const { return next_step_; }

 private:
  bool named() const { return !settings_.phc.empty() && settings_.phc != "auto"; }
  bool take_ration();
  void search();
  void follow(std::vector<trace::Record>& records);
  void give_up(trace::SyncStatus reason);
  trace::SyncStatus system_status();

  Settings settings_;
  std::optional<HostTurn> ration_;
  Ptp4lWatch ptp4l_;
  ChronyWatch chrony_;
  std::optional<Claim> claim_;
  std::deque<PhcInfo> untried_;
  std::optional<PhcWatch> watch_;
  bool chosen_ = false;           // else `watch_` is on trial
  trace::SyncStatus phc_status_;  // of the PHC in use, or the best reason why there is none
  std::size_t nics_known_ = 0;
  Nanos retry_ = kFirstRetry;
  RawTime next_search_;
  RawTime next_status_;
  RawTime next_step_;
};

}  // namespace nccl_skew::clock
