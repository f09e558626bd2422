// What a report says beside who was late. Each keeps references to its arguments.
#pragma once

#include "model/examiner.h"
#include "team/layout.h"

namespace nccl_skew {

// Step time, and when it changed.
std::unique_ptr<Examiner> make_step_examiner(const Shard& shard, const Options& options);
// The bandwidth of each communicator and link.
std::unique_ptr<Examiner> make_bandwidth_examiner(const Shard& shard);
// Quotes in each finding what the GPU, the cgroup and the RDMA ports said at the time.
std::unique_ptr<Examiner> make_hardware_examiner(const Job& job);
// The whole run in coarse periods, from the summaries that outlive rotation.
std::unique_ptr<Examiner> make_history_examiner(const Job& job, const Options& options);
// Says when the job may be communicating outside NCCL.
std::unique_ptr<Examiner> make_unseen_examiner(const Shard& shard);

}  // namespace nccl_skew
