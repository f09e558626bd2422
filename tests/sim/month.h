// A cluster's month of jobs, with bad GPUs, bad hosts, and users whose own code is uneven.
#pragma once

#include "sim/plan.h"

namespace sim {

struct Cluster {
  std::uint64_t seed = 1;
  int hosts = 1024;
  int jobs = 5000;
  int bad_gpus = 10;
  int bad_hosts = 3;  // in turn: a slow network, stalls in every process, and a wrong clock
};

struct BadPart {
  int host = 0;
  int gpu = -1;  // on it, or -1 for the host itself
  Fault fault;
  int first_job = 0;          // that it is bad for
  std::vector<int> affected;  // jobs
};

struct Month {
  static constexpr int kGpusPerHost = 8;
  static constexpr const char* kFixedRankUser = "user0";   // rank 3 has more work in every job
  static constexpr const char* kMovingRankUser = "user1";  // and here some rank has

  std::vector<Plan> jobs;  // in order of time
  std::vector<BadPart> parts;
};

Month draw_month(const Cluster& cluster);

}  // namespace sim
