// Turns one job's records into visits and evidence, wherever the records come from.
#pragma once

#include <set>
#include <unordered_map>

#include "model/source.h"
#include "read/catalog.h"
#include "read/stamps.h"

namespace nccl_skew {

class RecordReader {
 public:
  // It keeps a reference to `job`. A process is an index into `streams`.
  RecordReader(const Job& job, std::vector<Stream> streams);

  // Each process's records must come in the order of its trace.
  void take(Index process, trace::Record& record, Intake& intake, Evidence& evidence);
  // Some of its records are left out here, and may have finished what is open.
  void skip(Index process) { processes_[process].open.clear(); }
  // Its trace has ended: what is still open is handed on as unfinished. `damage` says why it ended early, if it did.
  void end(Index process, Intake& intake, const std::string& damage = {});

  // Both may be asked at any time.
  Losses losses(const std::vector<RawTime>& origins) const;
  std::vector<Standing> standings(const std::vector<RawTime>& origins) const;

  const Stream& stream(Index process) const { return processes_[process].stream; }

 private:
  struct Open {
    Visit visit;
    bool started = false;
    bool handed_on = false;
    RawTime abandoned;
    std::vector<trace::StalledTransfer> transfers;
  };
  struct Process {
    Stream stream;
    std::map<std::uint64_t, Open> open;  // by serial, until the finished record replaces it
    StampReader stamps;
    trace::Heartbeat heartbeat;
    RawTime first_heartbeat;
    std::string damage;
  };
  struct SeriesHash {
    std::size_t operator()(const Series& s) const { return hash_of(std::get<0>(s), std::get<1>(s), std::get<2>(s)); }
  };
  struct Progress {
    RawTime last;
    Nanos longest = 0;
    std::unordered_map<Index, std::uint64_t> last_kernel;  // that was seen to end, by communicator
    std::unordered_map<Series, Finished, SeriesHash> finished;
  };

  void take(Process& process, const trace::Operation& record, Intake& intake);
  void take(Index process, const trace::StalledTransfer& transfer);
  void note_utc(Index host, const trace::ClockSample& sample);
  Index owner_of(Index process, std::int64_t owner_pid) const;

  const Job& job_;
  std::vector<Process> processes_;
  std::vector<Progress> progress_;                          // by rank
  std::map<std::pair<Index, std::int64_t>, Index> by_pid_;  // and host
  std::set<std::string> notes_;
  std::vector<UtcMark> utc_;
};

}  // namespace nccl_skew
