#include "examiners.h"

#include "attribute/kernels.h"
#include "attribute/nics.h"
#include "attribute/questions.h"

namespace nccl_skew {

std::vector<std::unique_ptr<Examiner>> make_examiners(const Job& job, const Options& options) {
  std::vector<std::unique_ptr<Examiner>> all;
  all.push_back(make_nic_examiner(job));
  all.push_back(make_kernel_examiner(options));
  all.push_back(make_step_examiner(job, options));
  all.push_back(make_bandwidth_examiner(job, options));
  all.push_back(make_hardware_examiner(job));
  all.push_back(make_history_examiner(job, options));
  all.push_back(make_unseen_examiner(job));
  return all;
}

}  // namespace nccl_skew
