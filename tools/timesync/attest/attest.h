// Holds every host's readings against a policy, and against each other.
//
// Input: a reading a second. Test: a breach in three readings running. Finding: its kind. Where a second source
// disagrees, the other hosts tell a bad grandmaster from a bad path.
#pragma once

#include <array>
#include <deque>
#include <set>

#include "policy.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// How much longer a path has become than it was under the same source.
class PathWatch {
 public:
  void fill_in(Reading& reading, Nanos tolerance);

 private:
  std::string source_;
  std::deque<Nanos> recent_;
  std::optional<Nanos> shortest_;
};

// What one reading alone breaks, with no times.
std::vector<TimeFinding> breaches_in(const Reading& reading, const Policy& policy);
// After it, the daemon's word on the time is worth nothing.
constexpr bool voids_the_time(Breach breach) {
  return breach == Breach::kRogueGrandmaster || breach == Breach::kSpoofedReference ||
         breach == Breach::kUnauthenticated;
}

class Attestor {
 public:
  explicit Attestor(Policy policy) : policy_(std::move(policy)) {}

  // A host's come in order of time. Says whether one of its findings began or ended.
  bool observe(const std::string& host, const Reading& reading);
  // Of one host or of all, in the order of `Breach`. With `finished`, a breach in all of a short watch counts.
  std::vector<TimeFinding> findings(bool finished, const std::string* host = nullptr) const;
  // The policy's keys that no reading said anything of.
  std::vector<std::string> unchecked() const;
  std::map<std::string, WallTime> last_readings() const;
  const Policy& policy() const { return policy_; }

 private:
  struct Run {
    TimeFinding finding;
    int breached = 0;
    int clear = 0;
    bool begun = false;
  };
  struct Host {
    std::array<Run, kBreaches> runs;
    std::deque<TimeFinding> ended;
    Reading last;
    int readings = 0;
    bool has_followed = false;
    std::set<std::string> compared;  // its sources that a second one was set against
  };
  void compare_hosts(TimeFinding& finding) const;

  Policy policy_;
  std::map<std::string, Host> hosts_;
  std::set<std::string_view> checked_;
};

// Its findings go into `gathered`. Hosts that were not watched are judged by their daemons' logs, or a job's trace.
Attestor attest(Gathered& gathered, const Policy& policy);

// Tells each finding once as it begins, and once as it ends.
class Announcer {
 public:
  std::vector<std::string> news(const Attestor& attestor, const std::string& host);

 private:
  std::map<std::string, std::map<Breach, std::string>> open_;
};

}  // namespace nccl_skew::timesync
