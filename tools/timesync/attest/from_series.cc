// Readings for hosts that were not watched: what a daemon's log or a job's trace says, a second at a time.
#include "attest.h"

namespace nccl_skew::timesync {

namespace {

class Replay {
 public:
  Replay(const Series& series, std::string name, Attestor& attestor)
      : series_(series), name_(std::move(name)), attestor_(attestor) {}

  void run() {
    auto event = series_.events.begin();
    for (const Sample& sample : series_.samples) {
      for (; event != series_.events.end() && event->time <= sample.time; ++event) take(*event);
      take(sample);
    }
    for (; event != series_.events.end(); ++event) take(*event);
    // A log that ends with no source stays so.
    if (!now_.follows()) next_ = std::min(next_, last_);
    started_ = true;
    pass_to(std::max(series_.end, last_) + (now_.follows() ? 1 : kLongestSilence));
  }

 private:
  static constexpr Nanos kLongestSilence = 10 * kSecond;
  static constexpr Nanos kLongestStart = 120 * kSecond;

  void pass_to(Nanos time) {
    // Between the samples of a daemon that has its source, nothing new is known.
    const Nanos until = std::min(time, last_ + (now_.follows() ? 1 : kLongestSilence));
    for (next_ = std::max(next_, last_); started_ && next_ < until; next_ += kSecond) {
      Reading reading = now_;
      reading.at_ns = series_.result.started.ns + next_;
      path_.fill_in(reading, attestor_.policy().tolerance());
      attestor_.observe(name_, reading);
    }
    last_ = time;
  }

  void take(const Event& event) {
    pass_to(event.time);
    if (event.kind == EventKind::kSource) {
      now_.source = event.detail.substr(event.detail.rfind(' ') + 1);
      now_.state = "measuring";
      started_ = true;
      next_ = event.time;
    } else if (contains(event.detail, "to UNCALIBRATED")) {
      now_.state = "measuring";
    } else if (event.kind == EventKind::kHoldover || event.kind == EventKind::kOwnGrandmaster ||
               event.kind == EventKind::kRestart) {
      now_ = {.daemon = now_.daemon, .state = "lost", .source = event.kind == EventKind::kHoldover ? now_.source : ""};
      started_ = started_ && event.kind != EventKind::kRestart;
      settled_ = false;
      path_ = {};
    }
  }

  void take(const Sample& sample) {
    pass_to(sample.time);
    const bool silent = sample.lock == Lock::kHoldover || !sample.counted;
    now_.state = silent ? "lost" : sample.lock == Lock::kLocked ? "locked" : "measuring";
    started_ = started_ || !silent;
    if (!settled_ && (sample.lock != Lock::kLocked || !settling_)) settling_ = sample.time;
    settled_ = settled_ || std::abs(as_real(sample.offset)) <= as_real(attestor_.policy().tolerance()) ||
               sample.time - settling_.value_or(0) > kLongestStart;
    now_.offset_ns = only_if(settled_, sample.offset);
    now_.path_delay_ns =
        only_if(!std::isnan(sample.path_delay) && sample.lock == Lock::kLocked, to_nanos(sample.path_delay));
  }

  const Series& series_;
  const std::string name_;
  Attestor& attestor_;
  Reading now_{.daemon = series_.result.name.substr(0, series_.result.name.find(' ')), .state = "lost"};
  PathWatch path_;
  bool started_ = false;  // a daemon's first seconds have no source
  bool settled_ = false;
  std::optional<Nanos> settling_;
  Nanos last_ = 0;
  Nanos next_ = 0;
};

// 0 is of no use. Of a host's daemons, the highest has its time.
int standing_of(const Series& series) {
  const std::string& name = series.result.name;
  if (series.result.basis != Basis::kDaemon) return 0;
  return name.starts_with("ptp4l")                                       ? 3
         : name.ends_with(" tracking") || name == "chronyd system clock" ? 2
         : name == "chronyd"                                             ? 1
                                                                         : 0;
}

}  // namespace

Attestor attest(Gathered& gathered, const Policy& policy) {
  Attestor attestor(policy);
  for (const auto& [host, readings] : gathered.readings) {
    for (const Reading& reading : readings) attestor.observe(host, reading);
  }
  std::map<std::string, int> highest;
  std::set<std::string> receivers;  // such a host is meant to be its own grandmaster
  for (const Series& series : gathered.series) {
    highest[series.result.host] = std::max(highest[series.result.host], standing_of(series));
    if (series.result.name.starts_with("ts2phc") && !series.samples.empty()) receivers.insert(series.result.host);
  }
  std::set<std::string> taken;
  for (const Series& series : gathered.series) {
    const std::string& host = series.result.host;
    const int standing = standing_of(series);
    if (standing == 0 || standing < highest[host] || gathered.readings.contains(host) ||
        (receivers.contains(host) && series.samples.empty()))
      continue;
    Replay(series, taken.insert(host).second ? host : title_of(series.result), attestor).run();
  }
  const std::vector<TimeFinding> found = attestor.findings(true);
  gathered.findings.insert(gathered.findings.begin(), found.begin(), found.end());
  return attestor;
}

}  // namespace nccl_skew::timesync
