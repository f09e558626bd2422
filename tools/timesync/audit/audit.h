// Verifies hosts' records, and sums up a period for an auditor.
#pragma once

#include <ostream>

#include "timesync/attest/attest.h"
#include "timesync/record/record.h"

namespace nccl_skew::timesync {

struct AuditSettings {
  Nanos limit = 0;
  std::optional<WallTime> from;
  std::optional<WallTime> to;
  Policy policy;
};

struct Period {
  WallTime begin;
  WallTime end;
  std::string why;
  std::optional<Nanos> worst;  // bound on the error
};

// One way in which a host's time came from UTC.
struct Route {
  Reading first;
  Nanos time = 0;
};

struct HostAudit {
  std::string host;
  std::uint64_t entries = 0;
  std::set<std::string> keys;
  std::string last_hash;
  WallTime first;
  WallTime last;
  WallTime ends;  // the whole record
  bool closed = false;
  Nanos watched = 0;
  Nanos within = 0;
  std::vector<std::string> faults;  // of the record itself
  std::vector<Period> excursions;
  std::vector<Period> gaps;
  std::vector<Route> routes;
};

struct Audit {
  AuditSettings settings;
  WallTime from;
  WallTime to;
  std::vector<HostAudit> hosts;
  std::vector<std::string> warnings;

  bool verified() const {
    return std::ranges::all_of(hosts, [](const HostAudit& host) { return host.faults.empty(); });
  }
};

Audit audit(const std::vector<HostRecord>& records, const AuditSettings& settings);

void write_text(std::ostream& out, const Audit& audit);
void write_json(std::ostream& out, const Audit& audit);

}  // namespace nccl_skew::timesync
