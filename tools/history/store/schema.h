#pragma once

namespace nccl_skew::history {

// "SKEW"
inline constexpr int kApplicationId = 0x534b4557;

// Enumerations are stored as their numbers, so those are part of the format.
inline constexpr const char* kSchema = R"(
CREATE TABLE jobs (job INTEGER PRIMARY KEY AUTOINCREMENT, id, user, account, partition_name, namespace, started_ns, ended_ns,
  ranks, hosts, collectives, judged, lost_share, gpu_hours);
CREATE TABLE findings (job, place, id, cause, proven, lost_share, gpu_hours, summary, PRIMARY KEY (job, place)) WITHOUT ROWID;
CREATE TABLE gpus (job, rank, host, uuid, pci, slowness, late, PRIMARY KEY (job, rank)) WITHOUT ROWID;
CREATE TABLE hosts (job, place, host, made_up, compared, offset_ns, lower_ns, upper_ns, daemon, daemon_state, claimed_offset_ns,
  claimed_bound_ns, PRIMARY KEY (job, place)) WITHOUT ROWID;
CREATE TABLE faults (job, host_place, place, id, cause, size_ns, follows_host, gpu_hours, summary, other_end,
  PRIMARY KEY (job, host_place, place)) WITHOUT ROWID;
CREATE TABLE links (job, from_rank, to_rank, from_host, to_host, from_nic, to_nic, messages, jitter_p50_ns, jitter_p99_ns,
  PRIMARY KEY (job, from_rank, to_rank)) WITHOUT ROWID;
CREATE TABLE repairs (host, at_ns, note);
CREATE TABLE processes (process INTEGER PRIMARY KEY, job);
CREATE TABLE files (path PRIMARY KEY, size, modified_ns, job) WITHOUT ROWID;
CREATE INDEX files_by_job ON files (job);
CREATE TABLE cache (version, bytes);
)";

}  // namespace nccl_skew::history
