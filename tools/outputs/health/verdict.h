// Holds the evidence against the user's limits. docs/reference/health.md has the rules.
#pragma once

#include "evidence.h"

namespace nccl_skew::health {

struct Limits {
  Nanos clock = 10 * kMicrosecond;    // either side of the median host
  Nanos jitter = 100 * kMicrosecond;  // of a link's 99th percentile
};

enum class Verdict { kUnknown, kWithin, kOutside };
enum class Status { kHealthy, kUnknown, kOutside, kExcluded };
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
};

// With `wanted`, the result has exactly those hosts, also the ones that no job has run on.
Health judge(const Evidence& evidence, const Limits& limits, const std::vector<std::string>& wanted = {});

}  // namespace nccl_skew::health
