#include "samplers/activity/digest.h"

#include <algorithm>
#include <utility>

namespace nccl_skew::plugin {
namespace {

constexpr std::size_t kRunsPerRecord = 128;  // with their names, well within a chunk

Nanos length_of(const cuda::Kernel& kernel) { return kernel.end - kernel.start; }

std::uint32_t position_of(const std::string* name, std::vector<trace::KernelName>& names) {
  if (name == nullptr) return 0;
  auto found = std::ranges::find(names, *name, &trace::KernelName::text);
  if (found == names.end()) found = names.insert(found, {*name});
  return static_cast<std::uint32_t>(found - names.begin()) + 1;
}

}  // namespace

std::vector<trace::KernelActivity> KernelDigest::add(cuda::Harvest harvest, bool last) {
  const RawTime settled = latest_;
  for (const cuda::Kernel& kernel : harvest.kernels) latest_ = std::max(latest_, kernel.start);
  held_.insert(held_.end(), harvest.kernels.begin(), harvest.kernels.end());
  std::ranges::stable_sort(held_, {}, &cuda::Kernel::start);
  const auto end = last ? held_.end() : std::ranges::upper_bound(held_, settled, {}, &cuda::Kernel::start);

  std::vector<trace::KernelActivity> records;
  if (harvest.dropped > 0) records.push_back({.dropped = harvest.dropped});
  for (auto kernel = held_.begin(); kernel != end; ++kernel) {
    const auto found = gpus_.find(kernel->device);
    if (found == gpus_.end()) continue;
    Gpu& gpu = found->second;
    const RawTime busy_until = std::exchange(gpu.busy_until, std::max(gpu.busy_until, kernel->end));
    const ComputeLog::Kernel span{kernel->correlation, kernel->start.ns, kernel->end.ns};
    if (!kernel->nccl) {
      gpu.compute.add_compute(span);
      if (kernel->end >= gpu.previous.end) gpu.previous = *kernel;
      if (length_of(*kernel) >= length_of(gpu.longest)) gpu.longest = *kernel;
      continue;
    }
    if (records.empty() || records.back().runs.size() == kRunsPerRecord) records.emplace_back();
    trace::KernelActivity& record = records.back();
    const KernelInput input = gpu.compute.add_nccl(span).value_or(KernelInput{.age = -1});
    record.runs.push_back({.gpu = gpu.index,
                           .launched = kernel->launched,
                           .start = kernel->start,
                           .end = kernel->end,
                           .idle = busy_until ? std::max<Nanos>(kernel->start - busy_until, 0) : 0,
                           .previous = position_of(gpu.previous.name, record.names),
                           .longest = position_of(gpu.longest.name, record.names),
                           .longest_length = length_of(gpu.longest),
                           .input_age = input.age,
                           .awaited = input.awaited});
    gpu.previous = gpu.longest = {};
  }
  held_.erase(held_.begin(), end);
  return records;
}

}  // namespace nccl_skew::plugin
