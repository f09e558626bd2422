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
  std::string other_end;   // of a lone link, which may be either end's fault or the fabric's
  double gpu_hours = 0;    // this host's part of what it lost
  bool of_source = false;  // of its time, whatever the size

  // Against its host's record.
  bool counts() const { return follows_host && (cause != Cause::kClockError || size > Options().clock_tolerance); }
};

enum class Follows : std::uint8_t { kUnknown, kGpu, kHost, kRank, kUser };
const char* name_of(Follows follows);

// What a host's jobs come to, since its last repair.
struct TrackRecord {
  std::uint64_t jobs_seen = 0;
  std::uint64_t jobs_at_fault = 0;
  double gpu_hours = 0;
  Follows follows = Follows::kUnknown;
  Cause cause = Cause::kArrivalJitter;  // of a fault that follows it
  bool sure = false;                    // enough to drain it
  bool contradicted = false;            // the part that was last at fault has had a clean job too
  std::string gpu_uuid;
  std::string gpu_pci;
  std::string worsening;  // a sentence, if a GPU is
  WallTime repaired;
  std::string repair_note;
  std::uint32_t probation = 0;  // clean jobs that it still needs

  bool convicted() const { return follows == Follows::kGpu || follows == Follows::kHost; }
};

// Lateness that goes with a user's jobs from host to host.
struct CodeFault {
  std::string user;        // empty if unknown
  std::int64_t rank = -1;  // if it is always this one
  std::uint64_t jobs_seen = 0;
  std::uint64_t jobs_at_fault = 0;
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
  TrackRecord record;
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
};

struct Evidence {
  std::vector<HostEvidence> hosts;
  std::vector<LinkEvidence> links;

  // Adds another job's. It replaces what was known of its hosts before it began, but for their records.
  void update(Evidence newer);

  WallTime began;  // of one job's
  std::vector<CodeFault> code_faults;
};

// A second host of the same name, as after a reboot, is "name#2" in a report.
std::string host_name(const Job& job, Index host);
// Whether it is costly, and of a kind that hardware can cause.
bool may_follow_hosts(const Job& job, const Finding& finding);

Evidence gather(const Report& report, const std::string& job);

// One row for each pair of ranks, with its channels added up.
std::vector<LinkRow> merge_channels(const std::vector<LinkRow>& rows);

// It changes with the structures above.
inline constexpr std::string_view kEncoding = "health 4";
std::string encode(Evidence evidence);
// Throws Error.
Evidence decode(std::string_view bytes);

}  // namespace nccl_skew::health
