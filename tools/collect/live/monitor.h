// Sorts arriving chunks into jobs, and keeps each job's analysis going. It has no thread and no clock of its own.
#pragma once

#include <functional>
#include <list>

#include "finding_log.h"
#include "live_job.h"
#include "rebinder.h"

namespace nccl_skew::collect {

struct MonitorSettings {
  Options options;
  Nanos window = 60 * kSecond;
  std::function<void(const std::string& job, const Report&, const Finding&)> began;
  Rebinder::Send rebind;
};

class Monitor {
 public:
  static constexpr Nanos kAssembly = 3 * kSecond;  // the longest that a job's missing ranks are waited for
  static constexpr Nanos kSilence = 30 * kSecond;  // after which a job that did not close has ended
  static constexpr Nanos kMaxLag = 30 * kSecond;   // beyond which the analysis skips ahead
  static constexpr Nanos kLinger = 300 * kSecond;  // for which an ended job stays in the overview

  using Log = std::function<void(std::string line)>;
  Monitor(MonitorSettings settings, Log log) : settings_(std::move(settings)), log_(std::move(log)) {}

  // The chunk has been checked.
  void take(std::uint64_t stream, std::string chunk, Nanos now);
  void disconnect(std::uint64_t stream);
  // Some of its chunks were stored but will never come here.
  void miss(std::uint64_t stream, Nanos now);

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
  void take_identity(Feed& feed, const trace::ChunkHeader& header, const std::string& chunk, Nanos now);
  void make_room(Feed& feed);
  void place_feeds(Nanos now);
  void start(RecordedJob recorded, const std::vector<Feed*>& feeds);
  bool advance(Entry& entry, Nanos now);
  void conclude(Entry& entry, Nanos now);
  void end(Entry& entry, std::string_view why, Nanos now);
  void say(const Entry& entry, const std::vector<std::string>& lines) const;

  const MonitorSettings settings_;
  const Log log_;
  std::map<std::uint64_t, Feed> feeds_;
  std::list<Entry> jobs_;
  Nanos placing_due_ = 0;
  std::vector<std::shared_ptr<const health::Evidence>> ended_;  // the last ones, until the history has them
};

}  // namespace nccl_skew::collect
