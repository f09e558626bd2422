#include "examiners.h"

#include "attribute/kernels.h"
#include "attribute/nics.h"
#include "attribute/questions.h"

namespace nccl_skew {

std::vector<std::unique_ptr<Examiner>> make_examiners(const Shard& shard, const Options& options) {
  const Job& job = shard.job();
  std::vector<std::unique_ptr<Examiner>> all;
  all.push_back(make_nic_examiner(job));
  all.push_back(make_kernel_examiner(shard));
  all.push_back(make_step_examiner(shard, options));
  all.push_back(make_bandwidth_examiner(shard));
  all.push_back(make_hardware_examiner(job));
  all.push_back(make_history_examiner(job, options));
  all.push_back(make_unseen_examiner(shard));
  return all;
}

}  // namespace nccl_skew
