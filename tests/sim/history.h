// What happened in a simulated job, in true time.
#pragma once

#include <array>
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
  int channel;
  bool send;
  int step;
  int steps;
  std::uint64_t bytes;
  double begun;
  double ended;
};

// One rank's part in one operation.
struct Act {
  int group = 0;
  nccl_skew::Function function{};
  nccl_skew::Algorithm algorithm{};
  std::uint64_t sequence = 0;
  int peer = 0;
  std::uint64_t bytes = 0;
  bool joins_previous = false;  // in one kernel
  double launch = 0;
  std::array<double, kChannels> start{};
  std::array<double, kChannels> stop{};  // as stamped, which may be before the true finish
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

History run(const Plan& plan);

}  // namespace sim
