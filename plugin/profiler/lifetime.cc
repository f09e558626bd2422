#include "profiler/lifetime.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

#include "cuda/device.h"
#include "nccl_skew/nccl_faults.h"
#include "profiler/callbacks.h"
#include "record/identity.h"
#include "record/log.h"

namespace nccl_skew::plugin {
namespace {

struct Instance {
  std::mutex mutex;
  bool started = false;
  std::atomic<Recorder*> recorder{nullptr};  // stays null when recording is off
  int mask = 0;
};

// A forked child has none of our threads, and may have inherited a held lock. It starts afresh.
std::atomic<Instance*> g_instance{nullptr};

void forget_in_child() {
  g_instance = nullptr;
  attach_callbacks(nullptr);
}

void finish_at_exit() {
  const Instance* instance = g_instance;
  Recorder* recorder = instance != nullptr ? instance->recorder.load() : nullptr;
  if (recorder != nullptr && recorder->pid() == getpid() && recorder->active()) recorder->finish();
}

Instance& instance() {
  [[maybe_unused]] static const bool registered =
      pthread_atfork(nullptr, nullptr, forget_in_child) == 0 && std::atexit(finish_at_exit) == 0;
  Instance* existing = g_instance;
  if (existing != nullptr) return *existing;
  auto fresh = std::make_unique<Instance>();
  return g_instance.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

void start_recording(Instance& self, int version, int* mask) {
  const Settings settings = read_settings();
  if (!settings.enabled) return;
  trace::Process process = describe_process(version);
  const BroadcastFault fault = broadcast_fault(process.nccl_version, version, environment(kBroadcastVariable));
  process.kernel_stamps = fault != BroadcastFault::kCrashes;

  auto* recorder = new Recorder(settings, process);
  if (fault == BroadcastFault::kUnrecorded) recorder->counters().guarded_mask = mask;
  attach_callbacks(recorder);
  self.recorder = recorder;
  self.mask = static_cast<int>(abi::recorded_events(version, process.kernel_stamps, settings.level != Level::kKernel));
  for (const std::string& problem : settings.problems) recorder->warn(problem);
  if (fault != BroadcastFault::kNone) recorder->warn(describe(fault));
}

}  // namespace

abi::Result open_communicator(int profiler_version, const NewCommunicator& communicator, void** context,
                              int* mask) noexcept {
  *context = nullptr;
  try {
    Instance& self = instance();
    const std::lock_guard lock(self.mutex);
    if (!std::exchange(self.started, true)) start_recording(self, profiler_version, mask);
    // NCCL's other threads read the mask, which is one variable for the whole process.
    Recorder* recorder = self.recorder;
    if (recorder != nullptr && recorder->counters().stamps_withdrawn) self.mask &= ~static_cast<int>(abi::kKernelCh);
    __atomic_store_n(mask, self.mask, __ATOMIC_RELAXED);
    if (recorder == nullptr) return abi::kSuccess;

    const trace::Communicator record{
        .id = communicator.id,
        .name = std::string(std::string_view(communicator.name != nullptr ? communicator.name : "").substr(0, 256)),
        .rank = communicator.rank,
        .size = communicator.size,
        .nodes = communicator.nodes,
        .created = raw_now(),
        .created_utc = system_now()};
    *context = recorder->open(record, cuda::current_gpu().value_or(trace::Gpu{})).pointer();
    if (*context == nullptr) recorder->warn("more than 4096 communicators at once; further ones are not recorded");
  } catch (const std::exception& error) {
    warn_once(std::string("cannot record: ") + error.what());
  }
  return abi::kSuccess;
}

abi::Result close_communicator(void* context) noexcept {
  try {
    if (Recorder* recorder = instance().recorder) recorder->close(Handle(context));
  } catch (const std::exception& error) {
    warn_once(std::string("cannot finish the trace: ") + error.what());
  }
  return abi::kSuccess;
}

}  // namespace nccl_skew::plugin
