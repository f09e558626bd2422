// One worker's part of a running job: its hosts' chunks, their analysis, and what they add to the job's totals.
#pragma once

#include "analysis/analysis.h"
#include "graph/network/network.h"
#include "outputs/metrics/metrics.h"
#include "parallel/shard.h"
#include "sources/stream/stream.h"

namespace nccl_skew::collect {

class LiveShard {
 public:
  // Of one segment. Every shard has the same segments.
  struct Tally {
    Nanos end = 0;
    std::uint64_t whole = 0;
    std::uint64_t incomplete = 0;
    std::uint64_t calls = 0;
    Waits waits;
  };

  // It keeps references to all but the list of feeds.
  LiveShard(const RecordedJob& recorded, const std::vector<Feed*>& feeds, Workers& workers, const Options& options,
            Nanos window);

  // The job's communicators have changed.
  void regroup();
  // All workers call these two together.
  void digest(std::optional<Nanos> read_to) { analysis_.digest(read_to, StreamReader::capabilities()); }
  // The leader gets the report and the links.
  void conclude(JobView& view);

  StreamReader& reader() { return reader_; }
  // Since it was last asked.
  std::vector<Tally> take_tallies() { return std::exchange(tallies_, {}); }

 private:
  template <class T>
  std::vector<T> own_of(const std::vector<T>& by_stream) const;
  void count(const Layout& layout);

  const RecordedJob& recorded_;
  Shard shard_;
  Analysis analysis_;
  StreamReader reader_;
  std::vector<Tally> tallies_;
  LinkTable links_;
};

}  // namespace nccl_skew::collect
