// One running job's chunks, as a collector receives them.
#pragma once

#include "feed.h"
#include "regroup.h"
#include "sources/records/records.h"

namespace nccl_skew::collect {

// A process that has been silent for this long no longer holds the others back.
inline constexpr Nanos kFeedPatience = 2 * kSecond;

// How far a job's chunks have come.
struct Arrived {
  Nanos oldest = kMaxTime;   // the end of the oldest that is not read yet
  Nanos slowest = kMaxTime;  // of the processes that are still heard
  std::optional<Nanos> fastest;

  // One process that is sending an old backlog must not stop the analysis of the others.
  std::optional<Nanos> readable_to(Nanos horizon) const {
    return fastest ? std::optional(std::clamp(slowest, *fastest - horizon, *fastest)) : std::nullopt;
  }
};

// Its caller sets the pace, and may leave a stretch out to catch up. Times count from the job's start, by `origins`.
class StreamReader : private Intake {
 public:
  // The calls that were not passed on.
  struct LeftOut {
    std::uint64_t late_calls = 0;
    std::uint64_t skimmed_calls = 0;
    std::uint64_t skimmed_operations = 0;
    std::uint64_t between_bursts = 0;  // collectives
  };

  // `feeds` are in the order of `streams`, which are all those of some hosts. It keeps references to them and to all
  // else.
  StreamReader(const Job& job, std::vector<Stream> streams, std::vector<Feed*> feeds,
               const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence);

  static Capabilities capabilities() { return kPluginCapabilities; }
  void regroup(const std::vector<Stream>& streams) { reader_.regroup(streams); }

  // Adds its own processes to those of other readers.
  void note_arrived(Nanos now, Arrived& arrived) const;

  // Reads the chunks that end by `limit`. Those that end before `given_up` come too late for their operations.
  void read_up_to(Nanos limit, Nanos given_up);
  void finish();

  void skim(Stretch stretch) { skimmed_ = stretch; }
  // Since it was last asked.
  LeftOut take_left_out() { return std::exchange(left_out_, {}); }
  Losses losses(Workers& workers) const { return reader_.losses(origins_, workers); }

 private:
  void take(const Call& call) override;
  void take(Index process, const trace::Transfer& transfer) override;
  void take(const UnstampedCalls& calls) override;
  bool is_skimmed(RawTime time) const;
  void read(Index process, const std::string& chunk);
  Nanos job_time(Index process, RawTime time) const;

  const std::vector<Feed*> feeds_;
  const std::vector<RawTime>& origins_;
  Intake& intake_;
  Evidence& evidence_;
  RecordReader reader_;
  Index host_ = 0;  // these two are of the chunk in hand
  bool late_ = false;
  Stretch skimmed_;
  LeftOut left_out_;
};

// Origins date from the job's start. In a job that is days old, the hosts' crystals have since drifted seconds apart.
Job with_fresh_origins(const RecordedJob& recorded, const std::vector<Feed*>& feeds);

}  // namespace nccl_skew::collect
