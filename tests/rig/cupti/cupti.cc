// The part of CUPTI that the plugin uses, by the real headers, for the fake GPU's kernels.
//
// RIG_CUPTI_HELD=1 is a tool that subscribed first, and RIG_CUPTI_TAKEN=1 one that took the buffers over later.
// RIG_CUPTI_ERROR_NS moves every time, as CUPTI's own conversion of
// GPU time does.
#include <cupti.h>

#include <atomic>
#include <cstring>
#include <ctime>
#include <mutex>
#include <utility>
#include <vector>

#include "gpu/launch.h"
#include "support.h"

namespace {

struct Cupti {
  std::mutex mutex;
  std::atomic<CUpti_CallbackFunc> subscriber{nullptr};
  void* user = nullptr;
  std::atomic<bool> launches{false};
  CUpti_TimestampCallbackFunc clock = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::atomic<unsigned> correlation{0};
  std::vector<CUpti_ActivityKernel10> kernels;
  std::size_t dropped = 0;
};

Cupti& cupti() {
  static auto* const instance = new Cupti;
  return *instance;
}

long long read(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

// As the real one, it gives system time unless it has been handed another clock.
long long clock_offset() {
  long long least = INT64_MAX;
  for (int i = 0; i < 5; ++i) {
    const long long raw = read(CLOCK_MONOTONIC_RAW);
    least = std::min(least,
                     (cupti().clock != nullptr ? static_cast<long long>(cupti().clock()) : read(CLOCK_REALTIME)) - raw);
  }
  return least + static_cast<long long>(rig::setting("RIG_CUPTI_ERROR_NS"));
}

unsigned launching() {
  CUpti_CallbackData data{};
  data.symbolName = "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL";
  data.correlationId = ++cupti().correlation;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    data.callbackSite = site;
    if (const auto subscriber = cupti().subscriber.load(); subscriber != nullptr && cupti().launches)
      subscriber(cupti().user, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &data);
  }
  return data.correlationId;
}

void ran(unsigned launch, const char* name, int device, long long start, long long end) {
  static const long long offset = clock_offset();
  CUpti_ActivityKernel10 kernel{};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  kernel.name = name;
  kernel.deviceId = static_cast<std::uint32_t>(device);
  kernel.correlationId = launch;
  kernel.start = static_cast<std::uint64_t>(start + offset);
  kernel.end = static_cast<std::uint64_t>(end + offset);
  const std::lock_guard lock(cupti().mutex);
  cupti().kernels.push_back(kernel);
}

}  // namespace

RIG_API CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* user) {
  if (rig::setting("RIG_CUPTI_HELD") != 0 || cupti().subscriber != nullptr)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  cupti().user = user;
  cupti().subscriber = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&cupti());
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  cupti().subscriber = nullptr;
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiEnableCallback(std::uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                        CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx)
    cupti().launches = enable != 0;
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  cupti().clock = clock;
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                                   CUpti_BuffersCallbackCompleteFunc complete) {
  if (cupti().subscriber == nullptr) rig::die("another tool's CUPTI buffers were taken over");
  cupti().request = request;
  cupti().complete = complete;
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) rig::die("this kind of activity would slow or serialise the job");
  static const RigKernelHooks hooks{launching, ran};
  rig_watch_kernels(&hooks);
  return CUPTI_SUCCESS;
}

// The latest come first, since CUPTI promises no order.
RIG_API CUptiResult cuptiActivityFlushAll(std::uint32_t) {
  std::unique_lock lock(cupti().mutex);
  auto kernels = std::exchange(cupti().kernels, {});
  lock.unlock();
  if (rig::setting("RIG_CUPTI_TAKEN") != 0) return CUPTI_SUCCESS;
  while (!kernels.empty()) {
    std::uint8_t* buffer = nullptr;
    std::size_t size = 0;
    std::size_t most = 0;
    cupti().request(&buffer, &size, &most);
    if (buffer == nullptr) break;
    std::size_t used = 0;
    for (; !kernels.empty() && used + sizeof kernels.back() <= size; used += sizeof kernels.back(), kernels.pop_back())
      std::memcpy(buffer + used, &kernels.back(), sizeof kernels.back());
    cupti().complete(nullptr, 0, buffer, size, used);
  }
  cupti().dropped += kernels.size();
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used, CUpti_Activity** record) {
  std::uint8_t* next =
      *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + sizeof(CUpti_ActivityKernel10);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, std::uint32_t, std::size_t* dropped) {
  *dropped = std::exchange(cupti().dropped, 0);
  return CUPTI_SUCCESS;
}

RIG_API CUptiResult cuptiGetDeviceId(CUcontext, std::uint32_t* device) {
  int current = 0;
  cudaGetDevice(&current);
  *device = static_cast<std::uint32_t>(current);
  return CUPTI_SUCCESS;
}
