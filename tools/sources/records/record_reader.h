// Turns one job's records into calls and evidence, wherever the records come from.
#pragma once

#include <set>

#include "catalog.h"
#include "model/source.h"
#include "parallel/workers.h"
#include "stamps.h"
#include "util/key_index.h"

namespace nccl_skew {

class RecordReader {
 public:
  // It keeps a reference to `job`. A process is an index into `streams`, which are all those of some hosts.
  RecordReader(const Job& job, std::vector<Stream> streams);

  // Takes the same processes' memberships again. Those in communicators that are made must mean what they did.
  void regroup(const std::vector<Stream>& streams);

  // Each process's records must come in the order of its trace.
  void take(Index process, trace::Record& record, Intake& intake, Evidence& evidence);
  // Before many of a process's records.
  void prefetch(Index process) const;
  // Some of its records are left out here, and may have finished what is open.
  void skip(Index process);
  // Its trace has ended: what is still open is handed on as unfinished. `damage` says why it ended early, if it did.
  void end(Index process, Intake& intake, const std::string& damage = {});

  // The leader gets those of all workers' readers. It may be asked at any time.
  Losses losses(const std::vector<RawTime>& origins, Workers& workers) const;

  const Stream& stream(Index process) const { return processes_[process].stream; }
  Skipped& skipped() { return skipped_; }

 private:
  struct Open {
    Call call;
    Index member = 0;
    bool started = false;
    bool handed_on = false;
    bool between_bursts = false;  // and known only by its transfers
    RawTime abandoned;
    std::vector<trace::StalledTransfer> transfers;
  };
  // A rank in a communicator.
  struct Member {
    Membership membership;
    StampReader stamps;
    RawTime progressed;
    RawTime ended;
    Nanos longest = 0;
    std::uint64_t last_kernel = 0;  // that was seen to end
    KeyIndex series;                // its function and peer
    std::vector<std::pair<Series, Notable>> finished;
    Index latest = 0;                            // of those
    std::map<Function, trace::Tally> unstamped;  // the last
  };
  struct Process {
    Stream stream;
    Index number = 0;  // among the job's
    KeyIndex communicators;
    std::vector<Member> members;
    std::map<std::uint64_t, Open> open;  // by serial, until the finished record replaces it
    trace::Heartbeat heartbeat;
    RawTime first_heartbeat;
    RawTime complete_from;   // the first heartbeat after records were last lost
    bool broken = false;     // that heartbeat has not come yet
    bool has_first = false;  // of its operations
    std::uint64_t newest = 0;
    std::uint64_t newest_unstamped = 0;
    std::string damage;
  };
  struct Ending;

  static void join(Process& process, const std::map<std::uint32_t, Membership>& memberships);
  static Ending ending_of(const Process& process, RawTime origin, bool with_messages);
  void take(Process& process, const trace::Operation& record, Intake& intake);
  void take(Process& process, const trace::Tally& tally, Intake& intake);
  void take(Index process, const trace::StalledTransfer& transfer);
  static void open_unstamped(Process& process, const trace::StalledTransfer& transfer);
  static void take(Process& process, const trace::Heartbeat& heartbeat);
  void note_utc(Index host, const trace::ClockSample& sample);
  Index owner_of(Index process, std::int64_t owner_pid) const;

  const Job& job_;
  std::vector<Process> processes_;
  std::map<std::pair<Index, std::int64_t>, Index> by_pid_;  // and host
  std::set<std::string> notes_;
  std::vector<UtcMark> utc_;
  Skipped skipped_;
};

}  // namespace nccl_skew
