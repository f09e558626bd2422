// Series from the records that a trace holds, and that watching this machine makes too.
#pragma once

#include <functional>
#include <map>

#include "nccl_skew/trace/clock_records.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

inline constexpr std::size_t kMaxTraceSamples = 4'000'000;  // of all clocks together

// Keeps the best sample of each short stretch of time, and lengthens the stretches as the samples outgrow their room.
class ThinnedSamples {
 public:
  enum class Keep { kEarliest, kNarrowest, kLargest, kHighest };

  ThinnedSamples(Keep keep, Nanos stretch, std::size_t room) : keep_(keep), stretch_(stretch), room_(room) {}
  void add(const Sample& sample);
  bool empty() const { return samples_.empty(); }
  void move_to(Series& series);

 private:
  void thin();
  std::vector<Sample> best_of_each_stretch(double slope) const;

  Keep keep_;
  Nanos stretch_;
  std::size_t room_;
  bool outgrown_ = false;
  std::vector<Sample> samples_;
};

// One host's clocks. Times count from `origin`.
class HostEvidence {
 public:
  HostEvidence(std::string host, RawTime origin, WallTime started, std::size_t room)
      : host_(std::move(host)), origin_(origin), started_(started), room_(room) {}

  // `device` names a PHC. A trace leaves it to the statuses.
  void add(const trace::ClockSample& sample, const std::string& device = {});
  void add(const trace::SyncStatus& status);
  void add(const trace::TimerSample& sample, const std::string& gpu, Nanos tick);

  void move_to(Gathered& gathered);

 private:
  struct Reading {
    ThinnedSamples samples;
    Device device;
  };
  struct Claims {
    ThinnedSamples samples;
    std::vector<Event> sources;
  };
  struct Timer {
    std::string name;
    ThinnedSamples probed;
    ThinnedSamples passive;
    Nanos tick = 0;
  };

  Nanos since_origin(RawTime time) const { return to_nanos(as_real(time - origin_)); }
  Reading& reading_of(const std::string& device);
  Series named(std::string name, std::string reference, Basis basis) const;

  std::string host_;
  RawTime origin_;
  WallTime started_;
  std::size_t room_;
  std::string phc_;  // that the latest status named
  std::map<std::string, Reading> readings_;
  std::map<std::string, Claims> claims_;
  std::vector<Timer> timers_;
};

}  // namespace nccl_skew::timesync
