// What is measured over the whole run, beside attribution and from the same pass.
#pragma once

#include "measure.h"

namespace nccl_skew {

// Every worker has one. It keeps references to what it was made from.
class Meter {
 public:
  virtual ~Meter() = default;
  // It comes before the segment that it falls in. Kernel activity goes to its own shard, and all else to the leader.
  virtual void take(const Telemetry& /*item*/) {}
  // A segment, once it is aligned and attributed.
  virtual void observe(const Layout& /*layout*/, std::span<const Outcome> /*outcomes*/) {}
  // As Shard's.
  virtual void regroup() {}
  // Brings the leader up to date. Live analysis does so again and again, so nothing may then count twice.
  virtual void hand_in() {}
  virtual void read(Measurements& measured) const = 0;
};

// The bandwidth of each communicator and link.
std::unique_ptr<Meter> make_bandwidth_meter(const Shard& shard);
// The TCP connections that each link may use.
std::unique_ptr<Meter> make_connection_meter(const Job& job);
// The whole run in coarse periods, from the summaries that outlive rotation.
std::unique_ptr<Meter> make_history_meter(const Job& job, const Options& options);
// What each GPU ran before NCCL's kernels, where CUPTI recorded that.
std::unique_ptr<Meter> make_kernel_meter(const Shard& shard);
// Each host's NICs, and those of each link.
std::unique_ptr<Meter> make_nic_meter(const Job& job);
// Step time, and when it changed.
std::unique_ptr<Meter> make_step_meter(const Shard& shard, const Options& options);
// How much went through NCCL, and what may have gone past it or past us.
std::unique_ptr<Meter> make_traffic_meter(const Shard& shard);

}  // namespace nccl_skew
