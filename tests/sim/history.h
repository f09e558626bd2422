// What happened in a simulated job, in true time.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "nccl_skew/vocabulary.h"
#include "sim/plan.h"

namespace sim {

inline constexpr int kChannels = 2;

struct Group {
  std::uint64_t id;
  std::vector<int> ranks;
};

// One end of one network message.
struct Packet {
  int peer;  // within the group
  std::uint8_t channel;
  bool send;
  int step;
  int steps;
  std::uint64_t bytes;
  double begun;
  double ended;
};

struct Call {
  int group = 0;
  nccl_skew::Function function{};
  nccl_skew::Algorithm algorithm{};
  std::uint64_t sequence = 0;
  int peer = 0;
  std::uint64_t bytes = 0;
  bool joins_previous = false;  // in one kernel
  std::uint8_t stream = 0;
  double launch = 0;
  std::array<double, kChannels> start{};
  std::array<double, kChannels> stop{};  // as stamped, which may be before the true finish
};

// One rank's part in one operation.
struct Act : Call {
  std::vector<Packet> packets;
};

struct History {
  std::vector<Group> groups;
  std::vector<std::vector<Act>> acts;  // by rank
  std::vector<double> step_starts;     // and the job's end
  std::map<Link, double> fastest;      // each link's quickest message
  // Of every operation: each member and when it arrived.
  std::vector<std::vector<std::pair<int, double>>> arrivals;
};

// `after_step` may take away the acts and arrivals so far.
History run(const Plan& plan, const std::function<void(History&)>& after_step = {});

}  // namespace sim
