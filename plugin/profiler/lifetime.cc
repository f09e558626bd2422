#include "profiler/lifetime.h"

#include <pthread.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "cuda/device.h"
#include "nccl_skew/nccl_faults.h"
#include "process/identity.h"
#include "process/log.h"
#include "process/thread.h"
#include "profiler/callbacks.h"
#include "profiler/chain.h"
#include "profiler/meetings.h"

namespace nccl_skew::plugin {
namespace {

struct Instance {
  std::mutex mutex;
  bool started = false;
  std::atomic<Recorder*> recorder{nullptr};  // stays null when recording is off
  std::uint64_t events = 0;
  Chain* chain = nullptr;
  Meetings meetings;
  bool started_early = false;  // for a meeting, when NCCL may not have loaded its other plugins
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

trace::Process describe(int version) {
  trace::Process process = describe_process(version);
  process.kernel_stamps = has_known_rings(process.nccl_version) ||
                          !hides_broadcasts(process.nccl_version, version, environment(kBroadcastVariable));
  return process;
}

void start_recording(Instance& self, const Settings& settings, int version) {
  const trace::Process process = describe(version);
  const NcclTraits nccl{
      .known_rings = has_known_rings(process.nccl_version),
      .hides_broadcasts = hides_broadcasts(process.nccl_version, version, environment(kBroadcastVariable)),
      .hides_captures = version == 4,
      .stamp_thread = version >= 7,
      .chained = !settings.chain.empty()};

  auto* recorder = new Recorder(settings, process, nccl);
  if (!recorder->start()) {
    delete recorder;
    return;
  }
  self.recorder = recorder;
  self.events = abi::recorded_events(version, process.kernel_stamps, settings.level != Level::kKernel);
  for (const std::string& problem : settings.problems) recorder->warn(problem);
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

Handle open_recorded(Recorder& recorder, const NewCommunicator& communicator, void** context, int* mask) {
  const bool rings_follow = recorder.nccl().known_rings && Rings::expected_at(context);
  if (!rings_follow && recorder.nccl().hides_broadcasts && !recorder.counters().stamps_withheld.exchange(true))
    recorder.warn(kStampsUnsafe);
  const trace::Communicator record{
      .id = communicator.id,
      .name = std::string(std::string_view(communicator.name != nullptr ? communicator.name : "").substr(0, 256)),
      .rank = communicator.rank,
      .size = communicator.size,
      .nodes = communicator.nodes,
      .created = raw_now(),
      .created_utc = system_now()};
  const Handle handle = recorder.open(record, cuda::current_gpu().value_or(trace::Gpu{}), mask, context, rings_follow);
  if (handle != Handle()) return handle;
  recorder.warn("more than 4096 communicators at once; further ones are not recorded");
  // Nothing would divert its rings.
  recorder.bursts().give_up();
  if (recorder.nccl().hides_broadcasts && !recorder.counters().stamps_withheld.exchange(true))
    recorder.warn(
        "GPU stamps are off, since with them a Broadcast on an unrecorded communicator might hang or crash NCCL");
  return handle;
}

// By now NCCL has read its configuration files, which may hold our settings.
void write_overdue(Instance& self, std::uint32_t index) {
  const std::lock_guard lock(self.mutex);
  Meeting* meeting = self.meetings.find(index);
  if (meeting == nullptr) return;
  if (!std::exchange(self.started, true)) {
    const int nccl = loaded_nccl_version();
    const auto from = [&](int minor) { return nccl >= nccl_release(2, minor) ? 1 : 0; };
    start(self, 4 + from(28) + from(29) + from(31));
    self.started_early = true;
  }
  Recorder* recorder = self.recorder;
  if (recorder != nullptr) recorder->begin_waiting(meeting->record, meeting->gpu);
  meeting->written = recorder != nullptr;
}

void end_meeting(Instance& self, std::uint32_t index, bool failed) {
  if (Meeting* meeting = self.meetings.find(index); meeting != nullptr && meeting->written) {
    meeting->record.met = !failed;
    if (failed) meeting->record.failed = raw_now();
    self.recorder.load()->end_waiting(meeting->record);
  }
  self.meetings.remove(index);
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
      if (std::exchange(self.started_early, false)) recorder->post(describe(profiler_version));
      guard_shared_memory(*recorder, profiler_version, communicator);
      *context = open_recorded(*recorder, communicator, context, mask).pointer();
    }
    end_meeting(self, self.meetings.maker_of(communicator.rank, communicator.size), false);
    if (self.chain != nullptr) {
      *context = self.chain->open(Handle(*context), communicator, mask).pointer();
    } else {
      if (recorder != nullptr) recorder->bursts().attach(mask, self.events & abi::kStamps);
      const bool between = recorder != nullptr && recorder->bursts().between();
      ask_for(between ? self.events & ~abi::kStamps : self.events, recorder, mask);
    }
  } catch (const std::exception& error) {
    warn_of(error);
  }
  return abi::kSuccess;
}

std::uint32_t begin_rendezvous(std::uint64_t id, int rank, int size, const void* parent) noexcept {
  try {
    if (!has_known_rings(loaded_nccl_version())) return 0;  // else its profiler interface is not known either
    Instance& self = instance();
    const std::lock_guard lock(self.mutex);
    Meeting meeting{{.id = id, .rank = rank, .size = size}};
    if (parent == nullptr) {
      meeting.gpu = cuda::current_gpu().value_or(trace::Gpu{});
    } else {
      Recorder* recorder = self.recorder;
      const auto split = recorder != nullptr ? recorder->split_of(parent) : std::nullopt;
      if (!split) return 0;
      meeting.record = *split;
    }
    meeting.record.began = raw_now();
    meeting.record.began_utc = system_now();
    const std::uint32_t index = self.meetings.add(std::move(meeting));
    start_background_thread("nccl-skew-meet", [&self, index] {
      std::this_thread::sleep_for(std::chrono::nanoseconds(Meeting::kPatience));
      write_overdue(self, index);
    });
    return index;
  } catch (const std::exception& error) {
    warn_of(error);
    return 0;
  }
}

void end_rendezvous(std::uint32_t index, bool failed) noexcept {
  try {
    Instance& self = instance();
    const std::lock_guard lock(self.mutex);
    end_meeting(self, index, failed);
  } catch (const std::exception& error) {
    warn_of(error);
  }
}

int mark(int kind, const char* name, std::int64_t step) noexcept {
  const Instance* self = g_instance;
  Recorder* recorder = self != nullptr ? self->recorder.load() : nullptr;
  try {
    if (recorder != nullptr) recorder->phases().mark(kind, name, step);
  } catch (const std::exception& error) {
    warn_of(error);
  }
  return recorder != nullptr ? 1 : 0;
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
