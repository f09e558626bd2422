// What is kept of a job once its traces are gone.
#pragma once

#include "outputs/health/health.h"

namespace nccl_skew::history {

struct FindingRecord {
  std::string id;
  std::string cause;
  bool proven = false;
  std::optional<double> lost_share;
  double gpu_hours = 0;
  std::string summary;
};

struct GpuRecord {
  std::int64_t rank = 0;
  std::string host;
  std::string uuid;
  std::string pci;
  std::optional<double> slowness;
  Origin late = Origin::kNone;  // if it alone was, in a way that may follow it
};

struct JobRecord {
  std::int64_t number = 0;  // in the history
  std::string id;
  Submitter submitter;
  WallTime started;
  WallTime ended;
  std::uint64_t ranks = 0;
  std::uint64_t hosts = 0;
  std::uint64_t collectives = 0;
  bool judged = false;  // a fault would have been seen
  std::optional<double> lost_share;
  double gpu_hours = 0;
  std::vector<FindingRecord> findings;
  // Its parts.
  std::vector<GpuRecord> gpus;
  health::Evidence evidence;
};

// Clocks are recorded this finely, so that `health` can apply its own limit.
inline constexpr Nanos kRecordedClockError = 100;

JobRecord record_of(const Report& report);

}  // namespace nccl_skew::history
