// What jobs have shown about hosts and links, by name, so that it outlives a job and can cross a network.
#pragma once

#include <string>
#include <vector>

#include "model/report/report.h"

namespace nccl_skew::health {

struct Fault {
  std::string id;
  Cause cause = Cause::kArrivalJitter;
  Nanos size = 0;
  bool follows_host = false;  // and is costly; else it may be the model, the fabric or chance
  std::string summary;
  WallTime at;
  std::string other_end;  // of a lone link, which may be either end's fault or the fabric's

  static void fields(auto& self, auto& call) {
    call(self.id, self.cause, self.size, self.follows_host, self.summary, self.at, self.other_end);
  }
};

struct HostEvidence {
  std::string name;
  std::string job;
  WallTime at;
  bool compared = false;  // its clock, with other hosts'
  Nanos offset = 0;
  Interval bounds;
  std::string daemon;
  trace::SyncState state = trace::SyncState::kUnknown;
  Nanos claimed_offset = 0;
  Nanos claimed_bound = -1;
  std::vector<Fault> faults;
  bool made_up = false;  // its name

  static void fields(auto& self, auto& call) {
    call(self.name, self.job, self.at, self.compared, self.offset, self.bounds, self.daemon, self.state,
         self.claimed_offset, self.claimed_bound, self.faults, self.made_up);
  }
};

// All channels from one rank to another on another host.
struct LinkEvidence {
  std::string from_host;
  std::string to_host;
  std::int64_t from_rank = 0;
  std::int64_t to_rank = 0;
  std::string from_nic;
  std::string to_nic;
  WallTime at;
  std::uint64_t messages = 0;
  Nanos jitter_p50 = 0;
  Nanos jitter_p99 = 0;

  static void fields(auto& self, auto& call) {
    call(self.from_host, self.to_host, self.from_rank, self.to_rank, self.from_nic, self.to_nic, self.at, self.messages,
         self.jitter_p50, self.jitter_p99);
  }
};

struct Evidence {
  std::vector<HostEvidence> hosts;
  std::vector<LinkEvidence> links;

  // Adds another job's. It replaces what was known of its hosts before it began.
  void update(Evidence newer);
  void forget_before(WallTime time);

  WallTime began;  // of one job's
  static void fields(auto& self, auto& call) { call(self.hosts, self.links); }
};

Evidence gather(const Report& report, const std::string& job);

// One row for each pair of ranks, with its channels added up.
std::vector<LinkRow> merge_channels(const std::vector<LinkRow>& rows);

std::string encode(const Evidence& evidence);
// Throws Error.
Evidence decode(std::string_view bytes);

}  // namespace nccl_skew::health
