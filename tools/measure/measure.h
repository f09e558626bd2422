// Sums a run up, a segment at a time and on every worker, into the values that diagnoses take.
#pragma once

#include <memory>
#include <set>

#include "hardware.h"
#include "kernels.h"
#include "measure/attribution/attribution.h"
#include "model/source.h"

namespace nccl_skew {

struct Traffic {
  std::uint64_t calls = 0;
  Total bytes = 0;
  Nanos last = 0;                   // when an operation was seen
  std::set<std::string> libraries;  // loaded, and able to move data without NCCL
  std::uint64_t missed_chunks = 0;  // that never reached the collector
  std::set<Index> missed_ranks;
};

// Of all shards together. Nothing in it says how the job was divided.
struct Measurements {
  Report report;  // its tables and totals, with no finding or warning
  const Losses& losses;
  const Attribution& attribution;
  const HardwareLog& hardware;
  const std::map<Index, trace::Mark>& last_marks;  // by process
  KernelLog kernels;
  Traffic traffic;
};

class Meter;

// All that is measured over the whole run. It keeps references to the shard and the options.
class Meters {
 public:
  Meters(const Shard& shard, const Options& options);
  ~Meters();

  // All workers call these three together.
  void take(std::vector<Telemetry> telemetry);
  void observe(const Layout& layout, std::span<const Outcome> outcomes);
  void hand_in();

  void regroup();
  const Timelines& timelines() const { return timelines_; }

  // The leader's.
  Measurements read(const Attribution& attribution, const Losses& losses) const;

 private:
  const Shard& shard_;
  std::vector<std::unique_ptr<Meter>> meters_;
  HardwareLog hardware_;
  Timelines timelines_;
};

}  // namespace nccl_skew
