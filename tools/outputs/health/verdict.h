// Holds the evidence against the user's limits. docs/reference/health.md has the rules.
#pragma once

#include "evidence.h"

namespace nccl_skew::health {

struct Limits {
  Nanos clock = 10 * kMicrosecond;           // either side of the median host
  Nanos jitter = 100 * kMicrosecond;         // of a link's 99th percentile
  double drained = threshold::kMostDrained;  // of all hosts, at once
};

enum class Verdict { kUnknown, kWithin, kOutside };
enum class Status { kHealthy, kUnknown, kProbation, kOutside, kExcluded };
inline constexpr std::array kStatuses{Status::kHealthy, Status::kUnknown, Status::kProbation, Status::kOutside,
                                      Status::kExcluded};
const char* name_of(Verdict verdict);
const char* name_of(Status status);

struct Mark {
  Verdict verdict = Verdict::kUnknown;
  std::optional<Nanos> value;  // that is held against the limit
  std::optional<int> score;    // 100 at zero, 50 at the limit
};

struct LinkHealth {
  LinkEvidence evidence;
  Mark jitter;
};

struct HostHealth {
  HostEvidence evidence;
  Status status = Status::kUnknown;
  Mark clock;
  std::string clock_basis;  // proven, estimated or claimed
  Mark jitter;              // of its worst link
  std::vector<std::string> reasons;
  Cause cause = Cause::kArrivalJitter;  // that excludes it
  bool drain = false;
};

// Slow or dead, with nothing to say which end is at fault, if either is.
struct BadLink {
  std::string host;
  Fault fault;
};

struct Health {
  Limits limits;
  std::vector<HostHealth> hosts;  // by name
  std::vector<LinkHealth> links;  // the worst first
  std::vector<BadLink> bad_links;
  std::vector<CodeFault> code_faults;
  std::vector<std::string> warnings;
  bool picked = false;  // `hosts` are those that a job should take
};

// "GPU-5e1 at 0000:3b:00.0 is at fault in 4 of 5 jobs, 30 GPU-hours"
std::string describe(const TrackRecord& record);
std::string describe(const CodeFault& fault);

// Leaves the best hosts that a scheduler can be told of, and their links. Throws Error if there are too few.
void pick(Health& health, std::size_t count);

// With `wanted`, the result has exactly those hosts, also the ones that no job has run on.
Health judge(const Evidence& evidence, const Limits& limits, const std::vector<std::string>& wanted = {});

}  // namespace nccl_skew::health
