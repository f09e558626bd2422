#include "profiler/lifetime.h"

#include <pthread.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "cuda/device.h"
#include "nccl_skew/nccl_faults.h"
#include "profiler/callbacks.h"
#include "profiler/chain.h"
#include "record/identity.h"
#include "record/log.h"

namespace nccl_skew::plugin {
namespace {

struct Instance {
  std::mutex mutex;
  bool started = false;
  std::atomic<Recorder*> recorder{nullptr};  // stays null when recording is off
  std::uint64_t events = 0;
  Chain* chain = nullptr;
};

// A forked child has none of our threads, and may have inherited a held lock. It starts afresh.
std::atomic<Instance*> g_instance{nullptr};

void forget_in_child() {
  g_instance = nullptr;
  attach_callbacks(nullptr, nullptr);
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

void start_recording(Instance& self, const Settings& settings, int version) {
  trace::Process process = describe_process(version);
  const BroadcastFault fault = broadcast_fault(process.nccl_version, version, environment(kBroadcastVariable));
  process.kernel_stamps = fault != BroadcastFault::kCrashes;

  auto* recorder = new Recorder(settings, process);
  recorder->counters().guard_broadcasts = fault == BroadcastFault::kUnrecorded;
  recorder->counters().stamps_withheld = !process.kernel_stamps;
  self.recorder = recorder;
  self.events = abi::recorded_events(version, process.kernel_stamps, settings.level != Level::kKernel);
  for (const std::string& problem : settings.problems) recorder->warn(problem);
  if (fault != BroadcastFault::kNone) recorder->warn(describe(fault));
}

void warn_of(const std::exception& error) { warn_once(std::string("cannot record: ") + error.what()); }

// A second profiler runs even where we do not.
void start(Instance& self, int version) {
  const Settings settings = read_settings();
  try {
    if (settings.enabled) start_recording(self, settings, version);
  } catch (const std::exception& error) {
    warn_of(error);
  }
  if (!settings.chain.empty()) self.chain = new Chain(settings.chain, version, self.recorder, self.events);
  attach_callbacks(self.recorder, self.chain);
}

// Before 2.31 a proxy thread polls the stamps. A communicator within one host would otherwise have none, and NCCL
// crashes when /dev/shm has no room for each rank's pool of its operations, as in a container's default 64 MiB.
void guard_shared_memory(Recorder& recorder, int version, const NewCommunicator& communicator) {
  constexpr std::uint64_t kPoolMib = 33;
  struct statvfs shared {};
  if (version >= 7 || communicator.nodes != 1 || communicator.size < 2 || statvfs("/dev/shm", &shared) != 0) return;
  const std::uint64_t needed = kPoolMib * static_cast<std::uint64_t>(communicator.size);
  const bool unlimited = shared.f_blocks == 0;
  if (unlimited || shared.f_bavail * shared.f_frsize >> 20 >= needed ||
      recorder.counters().stamps_withheld.exchange(true))
    return;
  recorder.warn("GPU stamps are off, since with them this NCCL crashes unless /dev/shm has " + std::to_string(needed) +
                " MiB free; give the job a larger one, as with Docker's --shm-size");
}

Handle open_recorded(Recorder& recorder, const NewCommunicator& communicator, int* mask) {
  const trace::Communicator record{
      .id = communicator.id,
      .name = std::string(std::string_view(communicator.name != nullptr ? communicator.name : "").substr(0, 256)),
      .rank = communicator.rank,
      .size = communicator.size,
      .nodes = communicator.nodes,
      .created = raw_now(),
      .created_utc = system_now()};
  const Handle context = recorder.open(record, cuda::current_gpu().value_or(trace::Gpu{}), mask);
  if (context == Handle()) recorder.warn("more than 4096 communicators at once; further ones are not recorded");
  return context;
}

}  // namespace

// A Broadcast on another thread may withhold stamps meanwhile, so that is looked at again afterwards.
void ask_for(std::uint64_t events, Recorder* recorder, int* mask) {
  const auto withheld = [&] { return recorder != nullptr && recorder->counters().stamps_withheld; };
  __atomic_store_n(mask, static_cast<int>(withheld() ? events & ~abi::kStamps : events), __ATOMIC_SEQ_CST);
  if (withheld()) __atomic_fetch_and(mask, ~static_cast<int>(abi::kStamps), __ATOMIC_SEQ_CST);
}

abi::Result open_communicator(int profiler_version, const NewCommunicator& communicator, void** context,
                              int* mask) noexcept {
  *context = nullptr;
  try {
    Instance& self = instance();
    const std::lock_guard lock(self.mutex);
    if (!std::exchange(self.started, true)) start(self, profiler_version);
    Recorder* recorder = self.recorder;
    if (recorder != nullptr) {
      guard_shared_memory(*recorder, profiler_version, communicator);
      *context = open_recorded(*recorder, communicator, mask).pointer();
    }
    if (self.chain != nullptr) {
      *context = self.chain->open(Handle(*context), communicator, mask).pointer();
    } else {
      ask_for(self.events, recorder, mask);
    }
  } catch (const std::exception& error) {
    warn_of(error);
  }
  return abi::kSuccess;
}

abi::Result close_communicator(void* context) noexcept {
  try {
    Instance& self = instance();
    if (const std::lock_guard lock(self.mutex); self.chain != nullptr) self.chain->close(Handle(context));
    if (Recorder* recorder = self.recorder) recorder->close(Handle(context));
  } catch (const std::exception& error) {
    warn_once(std::string("cannot finish the trace: ") + error.what());
  }
  return abi::kSuccess;
}

}  // namespace nccl_skew::plugin
