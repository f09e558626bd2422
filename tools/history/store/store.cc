#include "store.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "schema.h"
#include "sources/inputs/inputs.h"
#include "util/error.h"

namespace nccl_skew::history {

namespace {

namespace fs = std::filesystem;
using Row = Database::Row;

// SQLite writes its journal beside the file.
bool can_write(const std::string& path) {
  if (path.empty()) return false;
  return access(fs::absolute(path).parent_path().c_str(), W_OK) == 0 &&
         (access(path.c_str(), W_OK) == 0 || errno == ENOENT);
}

}  // namespace

std::string path_in(const std::string& folder) { return fs::path(folder) / kHistoryName; }

Store::Store(std::string path) : path_(std::move(path)), kept_(can_write(path_)) {
  open(kept_ && access(path_.c_str(), F_OK) == 0);
}

void Store::open(bool on_disk) {
  on_disk_ = on_disk;
  database_.emplace(path_, on_disk ? Database::kShared : Database::kMemory, path_ + ": ");
  prepare();
}

bool Store::has_jobs() { return database_->number("SELECT count(*) FROM (SELECT 1 FROM jobs LIMIT 1)") != 0; }

void Store::prepare() {
  Database& database = *database_;
  const auto is_new = [&] { return database.number("SELECT count(*) FROM sqlite_master") == 0; };
  if (is_new()) {
    database.transaction([&] {
      if (is_new())
        database.script(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {};", kSchema, kApplicationId,
                                    kFormatVersion)
                            .c_str());
    });
  }
  if (database.number("PRAGMA application_id") != kApplicationId)
    throw error("this database is not a history of nccl-skew's");
  if (const std::int64_t version = database.number("PRAGMA user_version"); version != kFormatVersion)
    throw error(fmt::format("this history has format {}, and this nccl-skew knows only {}; upgrade it", version,
                            kFormatVersion));
}

void Store::insert_parts(std::int64_t number, const JobRecord& job) {
  Database& database = *database_;
  for (std::size_t place = 0; const FindingRecord& f : job.findings)
    database.insert("findings", number, place++, f.id, f.cause, f.proven, f.lost_share, f.gpu_hours, f.summary);
  for (const GpuRecord& gpu : job.gpus)
    database.insert("gpus", number, gpu.rank, gpu.host, gpu.uuid, gpu.pci, gpu.slowness, gpu.late);
  for (std::size_t host = 0; const health::HostEvidence& h : job.evidence.hosts) {
    database.insert("hosts", number, host, h.name, h.made_up, h.compared, h.offset, h.bounds.lower, h.bounds.upper,
                    h.daemon, h.state, h.claimed_offset, h.claimed_bound);
    for (std::size_t place = 0; const health::Fault& f : h.faults)
      database.insert("faults", number, host, place++, f.id, f.cause, f.size, f.follows_host, f.gpu_hours, f.summary,
                      f.other_end);
    ++host;
  }
  for (const health::LinkEvidence& l : job.evidence.links)
    database.insert("links", number, l.from_rank, l.to_rank, l.from_host, l.to_host, l.from_nic, l.to_nic, l.messages,
                    l.jitter_p50, l.jitter_p99);
}

void Store::add(const JobRecord& job, const std::vector<std::uint64_t>& processes, const Files& files) {
  if (kept_ && !on_disk_) open(true);
  Database& database = *database_;
  const auto replace = [&](const std::set<std::int64_t>& old) {
    for (const std::int64_t number : old) {
      for (const char* table : {"jobs", "findings", "gpus", "hosts", "faults", "links"})
        database.execute(fmt::format("DELETE FROM {} WHERE job = ?", table), number);
    }
    const Submitter& by = job.submitter;
    database.insert("jobs", std::optional<int>(), job.id, by.user, by.account, by.partition, by.pod_namespace,
                    job.started, job.ended, job.ranks, job.hosts, job.collectives, job.judged, job.lost_share,
                    job.gpu_hours);
    const std::int64_t number = database.number("SELECT last_insert_rowid()");
    insert_parts(number, job);
    for (const std::int64_t earlier : old) {
      for (const char* table : {"processes", "files"})
        database.execute(fmt::format("UPDATE {} SET job = ? WHERE job = ?", table), number, earlier);
    }
    database.execute("DELETE FROM cache");
    return number;
  };
  database.transaction([&] {
    std::set<std::int64_t> old;
    for (const std::uint64_t process : processes)
      database.query(
          "SELECT job FROM processes WHERE process = ?", [&](Row row) { old.insert(row.integer(0)); }, process);
    // Some of its traces may have been removed since.
    const auto fuller = std::ranges::find_if(old, [&](std::int64_t number) {
      return database.number(
                 "SELECT ranks > ?1 OR (ranks = ?1 AND collectives > ?2 AND ended_ns + ?3 > ?4) FROM jobs WHERE job "
                 "= ?5",
                 job.ranks, job.collectives, kSecond, job.ended, number) != 0;
    });
    const std::int64_t number = fuller != old.end() ? *fuller : replace(old);
    for (const std::uint64_t process : processes) database.insert("processes", process, number);
    for (const auto& [path, stamp] : files) database.insert("files", path, stamp.size, stamp.modified, number);
  });
}

void Store::read_parts(std::map<std::int64_t, JobRecord*>& jobs) {
  const auto each = [&](const char* table, auto take) {
    database_->query(
        fmt::format("SELECT * FROM {} WHERE job BETWEEN ? AND ?", table),
        [&](Row row) {
          if (const auto job = jobs.find(row.integer(0)); job != jobs.end()) take(row, *job->second);
        },
        jobs.begin()->first, jobs.rbegin()->first);
  };
  std::int64_t key = 0;
  each("gpus", [&](Row row, JobRecord& job) {
    GpuRecord& gpu = job.gpus.emplace_back();
    row.read(key, gpu.rank, gpu.host, gpu.uuid, gpu.pci, gpu.slowness, gpu.late);
  });
  each("hosts", [&](Row row, JobRecord& job) {
    health::HostEvidence& h = job.evidence.hosts.emplace_back(health::HostEvidence{.job = job.id, .at = job.ended});
    row.read(key, key, h.name, h.made_up, h.compared, h.offset, h.bounds.lower, h.bounds.upper, h.daemon, h.state,
             h.claimed_offset, h.claimed_bound);
    if (h.state > trace::SyncState::kHoldover) throw error("it is damaged");
  });
  each("faults", [&](Row row, JobRecord& job) {
    health::Fault f{.at = job.ended};
    std::size_t host = 0;
    row.read(key, host, key, f.id, f.cause, f.size, f.follows_host, f.gpu_hours, f.summary, f.other_end);
    if (host >= job.evidence.hosts.size() || f.cause < Cause::kArrivalJitter || f.cause > Cause::kHang)
      throw error("it is damaged");
    job.evidence.hosts[host].faults.push_back(std::move(f));
  });
}

// A job with no date is in every window.
std::vector<JobRecord> Store::jobs(Window window, bool parts) {
  std::vector<JobRecord> found;
  database_->query(
      "SELECT * FROM jobs WHERE started_ns = 0 OR (ended_ns >= ? AND started_ns <= ?) ORDER BY started_ns, id, job",
      [&](Row row) {
        JobRecord& job = found.emplace_back();
        Submitter& by = job.submitter;
        row.read(job.number, job.id, by.user, by.account, by.partition, by.pod_namespace, job.started, job.ended,
                 job.ranks, job.hosts, job.collectives, job.judged, job.lost_share, job.gpu_hours);
        job.evidence.began = job.started;
      },
      window.from, window.to);
  std::map<std::int64_t, JobRecord*> by_number;
  for (JobRecord& job : found) {
    by_number[job.number] = &job;
    database_->query(
        "SELECT id, cause, proven, lost_share, gpu_hours, summary FROM findings WHERE job = ?",
        [&](Row row) {
          FindingRecord& f = job.findings.emplace_back();
          row.read(f.id, f.cause, f.proven, f.lost_share, f.gpu_hours, f.summary);
        },
        job.number);
  }
  if (parts && !found.empty()) read_parts(by_number);
  return found;
}

std::vector<health::LinkEvidence> Store::links_of(const JobRecord& job) {
  std::vector<health::LinkEvidence> links;
  database_->query(
      "SELECT * FROM links WHERE job = ?",
      [&](Row row) {
        health::LinkEvidence& l = links.emplace_back(health::LinkEvidence{.at = job.ended});
        std::int64_t number = 0;
        row.read(number, l.from_rank, l.to_rank, l.from_host, l.to_host, l.from_nic, l.to_nic, l.messages, l.jitter_p50,
                 l.jitter_p99);
      },
      job.number);
  return links;
}

WallTime Store::last_end() { return {database_->number("SELECT max(ended_ns) FROM jobs")}; }

std::map<std::string, WallTime> Store::last_starts() {
  std::map<std::string, WallTime> starts;
  database_->query("SELECT host, max(started_ns) FROM hosts JOIN jobs USING (job) GROUP BY host",
                   [&](Row row) { starts[row.text(0)] = {row.integer(1)}; });
  return starts;
}

Files Store::files() {
  Files files;
  database_->query("SELECT path, size, modified_ns FROM files", [&](Row row) {
    files.emplace_hint(files.end(), row.text(0), FileStamp{row.integer(1), {row.integer(2)}});
  });
  return files;
}

std::vector<std::string> Store::files_of(std::int64_t job) {
  return database_->texts("SELECT path FROM files WHERE job = ?", job);
}

std::vector<std::string> Store::files_of_namesakes(const std::string& id) {
  return database_->texts(
      "SELECT path FROM files WHERE job IN (SELECT job FROM jobs WHERE id = ?1 OR instr(id, ?1 || '-') = 1)", id);
}

void Store::note_files(const Files& of_no_job, const std::vector<std::string>& gone) {
  if (of_no_job.empty() && gone.empty()) return;
  database_->transaction([&] {
    for (const auto& [path, stamp] : of_no_job) database_->insert("files", path, stamp.size, stamp.modified, 0);
    for (const std::string& path : gone) database_->execute("DELETE FROM files WHERE path = ?", path);
  });
}

void Store::add_repair(const std::string& host, const Repair& repair) {
  if (!on_disk_) throw error("it cannot be written");
  database_->transaction([&] {
    database_->insert("repairs", host, repair.at, repair.note);
    database_->execute("DELETE FROM cache");
  });
}

std::map<std::string, Repair> Store::repairs(WallTime until) {
  std::map<std::string, Repair> found;
  database_->query(
      "SELECT host, at_ns, note FROM repairs WHERE at_ns <= ? ORDER BY at_ns",
      [&](Row row) {
        found[row.text(0)] = {{row.integer(1)}, row.text(2)};
      },
      until);
  return found;
}

std::string Store::remember(std::string_view version, const std::function<std::string()>& make) {
  // SQLite keeps no checksums, and an answer that was damaged must be made again.
  const auto seal = [&](std::string_view of) {
    return fmt::format("{} {:x}", version, std::hash<std::string_view>()(of));
  };
  std::optional<std::string> bytes;
  const auto recall = [&] {
    database_->query("SELECT version, bytes FROM cache", [&](Row row) {
      if (std::string kept = row.text(1); row.text(0) == seal(kept)) bytes = std::move(kept);
    });
    return bytes.has_value();
  };
  if (!recall()) {
    database_->transaction([&] {
      if (recall()) return;
      bytes = make();
      database_->execute("DELETE FROM cache");
      database_->insert("cache", seal(*bytes), Database::Bytes{*bytes});
    });
  }
  return bytes.value_or("");
}

}  // namespace nccl_skew::history
