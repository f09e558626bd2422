#include "cuda/activity/cupti.h"

#ifdef NCCL_SKEW_HAS_CUPTI
#include <cupti_version.h>
#endif

#if defined(CUPTI_API_VERSION) && CUPTI_API_VERSION >= 18  // CUDA 12
#include <cupti.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "nccl_skew/file.h"

// Calls CUPTI's function of this name, with the type that its header gives.
#define CUPTI(name, ...) call<decltype(&name)>(#name __VA_OPT__(, ) __VA_ARGS__)

namespace nccl_skew::cuda {
namespace {

// A buffer comes back only once all its kernels have ended, so small ones come sooner.
constexpr std::size_t kBufferBytes = 256 << 10;
constexpr int kMaxBuffers = 64;
constexpr std::size_t kMaxWaiting = 1 << 18;
constexpr std::size_t kMaxLaunches = 8192;
constexpr std::size_t kMaxNames = 4096;
constexpr std::size_t kLongestName = 200;

// Later versions of the record add members at the end, so this one reads those of CUDA 12 and 13.
using KernelRecord = CUpti_ActivityKernel9;

struct State {
  void* library = nullptr;
  CUpti_SubscriberHandle subscriber = nullptr;
  std::atomic<int> buffers{0};
  std::mutex mutex;
  Harvest harvest;
  std::map<std::string, std::string, std::less<>> names;  // by mangled name
  std::mutex launch_mutex;                                // of its own, so that no launch waits for a buffer's reading
  std::map<std::uint32_t, RawTime> launches;              // by correlation id
  std::atomic<std::uint64_t> launch_count{0};
};

// CUPTI's threads may call back during exit, so it is never destroyed.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

template <class Function, class... Arguments>
CUptiResult call(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function>(dlsym(state().library, name));
  return function != nullptr ? function(arguments...) : CUPTI_ERROR_NOT_SUPPORTED;
}

// A copy that the process has loaded already, as PyTorch's, fits its CUDA.
void* open_library() {
  for (const int mode : {RTLD_LAZY | RTLD_NOLOAD, RTLD_LAZY}) {
    for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
      if (void* library = dlopen(name, mode)) return library;
    }
  }
  return nullptr;
}

bool is_nccl(const char* name) {
  const char* found = name != nullptr ? std::strstr(name, "nccl") : nullptr;
  return found != nullptr && std::strstr(found, "Kernel") != nullptr;
}

// Without its return type and parameters.
std::string readable(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      std::strncmp(mangled, "_Z", 2) == 0 ? abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr) : nullptr,
      std::free);
  std::string_view name = demangled ? demangled.get() : mangled;
  if (name.starts_with("void ")) name.remove_prefix(5);
  int depth = 0;
  for (std::size_t i = name.size(); name.ends_with(')') && i-- > 1;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth == 0) return std::string(name.substr(0, std::min(i, kLongestName)));
  }
  return std::string(name.substr(0, kLongestName));
}

const std::string* intern(State& self, const char* mangled) {
  auto found = self.names.find(std::string_view(mangled));
  if (found != self.names.end()) return &found->second;
  if (self.names.size() >= kMaxNames) mangled = "another kernel";
  return &self.names.emplace(mangled, readable(mangled)).first->second;
}

void CUPTIAPI on_launch(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId /*id*/, const void* data) noexcept
    try {
  const auto* launch = static_cast<const CUpti_CallbackData*>(data);
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || launch->callbackSite != CUPTI_API_ENTER || !is_nccl(launch->symbolName))
    return;
  State& self = state();
  ++self.launch_count;
  const std::lock_guard lock(self.launch_mutex);
  self.launches[launch->correlationId] = raw_now();
  // A launch that a graph captures never comes back as a kernel.
  if (self.launches.size() > kMaxLaunches) self.launches.erase(self.launches.begin());
} catch (const std::exception&) {
  return;  // the kernel goes without its launch time
}

// With no buffer, CUPTI drops records and counts them.
void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) noexcept {
  *buffer = state().buffers < kMaxBuffers ? static_cast<std::uint8_t*>(std::malloc(kBufferBytes)) : nullptr;
  if (*buffer != nullptr) ++state().buffers;
  *size = *buffer != nullptr ? kBufferBytes : 0;
  *max_records = 0;
}

void take(State& self, const KernelRecord& record, RawTime now) {
  Kernel kernel{.nccl = is_nccl(record.name),
                .device = record.deviceId,
                .start = {static_cast<Nanos>(record.start)},
                .end = {static_cast<Nanos>(record.end)},
                .correlation = record.correlationId};
  // Times are zero if the kernel has not ended, and far off if another tool has changed CUPTI's clock.
  const bool sound = kernel.start.ns > 0 && kernel.start <= kernel.end && kernel.end < now + kSecond;
  if (!sound || record.name == nullptr || self.harvest.kernels.size() >= kMaxWaiting) {
    ++self.harvest.dropped;
    return;
  }
  kernel.name = intern(self, record.name);
  if (kernel.nccl) {
    const std::lock_guard lock(self.launch_mutex);
    if (const auto launch = self.launches.extract(record.correlationId)) kernel.launched = launch.mapped();
  }
  self.harvest.kernels.push_back(kernel);
}

void CUPTIAPI read_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer, std::size_t /*size*/,
                          std::size_t used) noexcept {
  if (buffer == nullptr) return;
  State& self = state();
  static const auto next =
      reinterpret_cast<decltype(&cuptiActivityGetNextRecord)>(dlsym(self.library, "cuptiActivityGetNextRecord"));
  const std::lock_guard lock(self.mutex);
  const RawTime now = raw_now();
  for (CUpti_Activity* record = nullptr; next != nullptr && next(buffer, used, &record) == CUPTI_SUCCESS;) {
    try {
      if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        take(self, *reinterpret_cast<KernelRecord*>(record), now);
    } catch (const std::exception&) {
      ++self.harvest.dropped;
    }
  }
  std::free(buffer);
  --self.buffers;
}

std::uint64_t CUPTIAPI read_raw_clock() { return static_cast<std::uint64_t>(raw_now().ns); }

// The concurrent kind does not serialise kernels, as the plain one would.
CUptiResult enable(CUpti_SubscriberHandle subscriber) {
  CUptiResult result = CUPTI_SUCCESS;
  for (const CUpti_CallbackId launch :
       {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz}) {
    if (result == CUPTI_SUCCESS)
      result = CUPTI(cuptiEnableCallback, 1U, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, launch);
  }
  if (result == CUPTI_SUCCESS) result = CUPTI(cuptiActivityRegisterTimestampCallback, read_raw_clock);
  if (result == CUPTI_SUCCESS) result = CUPTI(cuptiActivityRegisterCallbacks, lend_buffer, read_buffer);
  return result == CUPTI_SUCCESS ? CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) : result;
}

}  // namespace

std::string start_cupti() {
  constexpr const char* kHeld = "another tool holds CUPTI";
  // Nsight and its like bring a CUPTI of their own, and only one can attach to the driver.
  if (!environment("CUDA_INJECTION64_PATH").empty()) return kHeld;
  State& self = state();
  self.library = open_library();
  if (self.library == nullptr) return "neither libcupti.so.13 nor libcupti.so.12 is on the library path";
  CUptiResult result = CUPTI(cuptiSubscribe, &self.subscriber, on_launch, nullptr);
  if (result == CUPTI_SUCCESS) {
    result = enable(self.subscriber);
    if (result == CUPTI_SUCCESS) return "";
    leave_cupti();
  }
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return kHeld;
  const char* text = nullptr;
  CUPTI(cuptiGetResultString, result, &text);
  return "CUPTI answered " + (text != nullptr ? text : "error " + std::to_string(result));
}

std::optional<std::uint32_t> cupti_device() {
  std::uint32_t device = 0;
  return CUPTI(cuptiGetDeviceId, nullptr, &device) == CUPTI_SUCCESS ? std::optional(device) : std::nullopt;
}

Harvest harvest_kernels(bool everything) {
  CUPTI(cuptiActivityFlushAll, everything ? std::uint32_t{CUPTI_ACTIVITY_FLAG_FLUSH_FORCED} : 0U);
  std::size_t dropped = 0;
  CUPTI(cuptiActivityGetNumDroppedRecords, nullptr, 0U, &dropped);
  State& self = state();
  const std::lock_guard lock(self.mutex);
  self.harvest.dropped += dropped;
  self.harvest.launches = self.launch_count.exchange(0);
  return std::exchange(self.harvest, {});
}

void leave_cupti() { CUPTI(cuptiUnsubscribe, state().subscriber); }

}  // namespace nccl_skew::cuda
#else
namespace nccl_skew::cuda {

std::string start_cupti() { return "this build was made without the headers of CUPTI 12 or later"; }
std::optional<std::uint32_t> cupti_device() { return std::nullopt; }
Harvest harvest_kernels(bool /*everything*/) { return {}; }
void leave_cupti() {}

}  // namespace nccl_skew::cuda
#endif
