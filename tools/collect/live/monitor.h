// Sorts the feeds into jobs, and keeps each job's analysis going. It has no clock, and works only when it is called.
#pragma once

#include <functional>
#include <list>

#include "feeds.h"
#include "finding_log.h"
#include "live_job.h"
#include "rebinder.h"

namespace nccl_skew::collect {

struct MonitorSettings {
  LiveSettings live;
  std::function<void(const std::string& job, const Report&, const Finding&)> began;
  Rebinder::Send rebind;
  Feeds::Lend lend;
};

class Monitor {
 public:
  static constexpr Nanos kAssembly = 3 * kSecond;  // the longest that a job's missing ranks are waited for
  static constexpr Nanos kSilence = 30 * kSecond;  // after which a job that did not close has ended
  static constexpr Nanos kMaxLag = 30 * kSecond;   // beyond which the analysis skips ahead
  static constexpr Nanos kLinger = 300 * kSecond;  // for which an ended job stays in the overview

  Monitor(MonitorSettings settings, Feeds::Log log)
      : settings_(std::move(settings)), log_(std::move(log)), feeds_(log_, settings_.lend) {}

  Feeds& feeds() { return feeds_; }
  // Does a little work, and says whether more is waiting.
  bool step(Nanos now);
  Overview overview() const;

 private:
  struct Entry {
    std::string id;
    std::unique_ptr<LiveJob> live;  // null once it has ended
    FindingLog findings;
    Rebinder rebinder;
    std::shared_ptr<const JobView> view;
    bool changed = false;
    bool forming = false;  // it has no communicator yet, whose id would name it
    Nanos due = 0;         // of its next conclusion; once it has ended, of its removal
  };
  void part_with_away_feeds(Nanos now);
  void place_feeds(Nanos now);
  bool regroup(const RecordedJob& recorded, const std::vector<Feed*>& feeds);
  void start(RecordedJob recorded, const std::vector<Feed*>& feeds);
  bool take_turns(Nanos now);
  bool review(Entry& entry, Nanos now);
  void conclude(Entry& entry, Nanos now);
  void end(Entry& entry, std::string_view why, Nanos now);
  void say(const Entry& entry, const std::vector<std::string>& lines) const;

  const MonitorSettings settings_;
  const Feeds::Log log_;
  Feeds feeds_;
  std::list<Entry> jobs_;
  Nanos stepped_ = 0;
  Nanos placing_due_ = 0;
  std::vector<std::shared_ptr<const health::Evidence>> ended_;  // the last ones, until the history has them
};

}  // namespace nccl_skew::collect
