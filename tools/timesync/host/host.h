// Takes this host's readings. It sets and steers nothing.
#pragma once

#include "bound.h"
#include "frequency.h"
#include "nccl_skew/clock/phc.h"
#include "timesync/attest/attest.h"

namespace nccl_skew::timesync {

class HostReader {
 public:
  explicit HostReader(Policy policy) : policy_(std::move(policy)) {}

  // Call it once a second.
  Reading read();
  // As of the last reading.
  const std::optional<Bound>& bound() const { return bound_; }

 private:
  struct Clock {
    RawTime raw;
    WallTime time;  // in UTC
    Nanos error = 0;
    bool is_phc = false;
  };
  void find_daemons();
  std::optional<Clock> read_clock(const std::optional<clock::Claim>& ptp4l);
  bool refuses_announcements(const clock::Claim& claim);
  std::optional<Nanos> take_ptp(const clock::Claim& claim, Reading& reading);
  std::optional<Nanos> take_ntp(const clock::Claim& claim, Reading& reading) const;
  void take_frequency(const std::string& interface, Reading& reading);
  void follow_oscillator(const Clock& clock, Reading& reading);

  const Policy policy_;
  clock::Ptp4lWatch ptp4l_;
  clock::ChronyWatch chrony_;
  std::optional<DaemonSettings> ptp4l_settings_;
  std::optional<DaemonSettings> synce4l_settings_;
  bool on_ptp_ = false;  // once ptp4l has answered, its silence is a lost source
  bool heard_ = false;   // in the last reading
  std::uint64_t readings_ = 0;
  std::optional<std::pair<int, clock::Phc>> phc_;
  Nanos utc_offset_ = 0;
  std::deque<std::uint64_t> announcements_;  // counted in the last readings in which it had a source
  std::string best_level_;
  PathWatch path_;
  Bounder bounder_;
  std::optional<Bound> bound_;
  std::optional<Clock> last_clock_;
  std::vector<Sample> history_;
  std::optional<Holdover> holdover_;
};

}  // namespace nccl_skew::timesync
