// One running job's chunks, as a collector receives them.
#pragma once

#include "feed.h"
#include "sources/records/records.h"

namespace nccl_skew::collect {

// A process that has been silent for this long no longer holds the others back.
inline constexpr Nanos kFeedPatience = 2 * kSecond;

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

  // `feeds` are in the order of `streams`. It keeps references to them and to all else.
  StreamReader(const Job& job, std::vector<Stream> streams, std::vector<Feed*> feeds,
               const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence);

  static Capabilities capabilities() { return kPluginCapabilities; }
  const std::vector<Feed*>& feeds() const { return feeds_; }

  // How far all processes that are still heard have come, but at most `horizon` behind the fastest.
  std::optional<Nanos> readable_to(Nanos now, Nanos horizon) const;
  // The end of the oldest chunk that is not read yet, or kMaxTime.
  Nanos oldest() const;

  // Reads the chunks that end by `limit`. Those that end before `given_up` come too late for their operations.
  void read_up_to(Nanos limit, Nanos given_up);
  void finish();

  const Stretch& skimmed() const { return skimmed_; }
  void skim(Stretch stretch) { skimmed_ = stretch; }
  // Since it was last asked.
  LeftOut take_left_out() { return std::exchange(left_out_, {}); }
  Losses losses(Workers& workers) const { return reader_.losses(origins_, workers); }

 private:
  void take(const Call& call) override;
  void take(Index process, const trace::Transfer& transfer) override;
  void take(const UnstampedCalls& calls) override;
  bool is_skimmed(Index host, RawTime time) const;
  void read(Index process, const std::string& chunk);
  Nanos job_time(Index process, RawTime time) const;

  const Job& job_;
  const std::vector<Feed*> feeds_;
  const std::vector<RawTime>& origins_;
  Intake& intake_;
  Evidence& evidence_;
  RecordReader reader_;
  bool late_ = false;  // the chunk in hand
  Stretch skimmed_;
  LeftOut left_out_;
};

// Origins date from the job's start. In a job that is days old, the hosts' crystals have since drifted seconds apart.
Job with_fresh_origins(const RecordedJob& recorded, const std::vector<Feed*>& feeds);

}  // namespace nccl_skew::collect
