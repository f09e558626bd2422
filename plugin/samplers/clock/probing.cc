#include "samplers/clock/probing.h"

#include <unistd.h>

#include <atomic>

#include "nccl_skew/file.h"
#include "process/settings.h"
#include "process/thread.h"

namespace nccl_skew::plugin {
namespace {

// The process that first probed. CUDA does not survive a fork.
std::atomic<pid_t> g_owner{0};
std::atomic<bool> g_no_more_probes{false};
std::atomic<bool> g_in_cuda{false};

// Registered after CUDA has started, so it runs before CUDA's own teardown, which a call in flight would crash.
void stop_at_exit() {
  g_no_more_probes = true;
  const RawTime deadline = raw_now() + 100 * kMillisecond;
  while (g_owner == getpid() && g_in_cuda && raw_now() < deadline) usleep(200);
}

}  // namespace

Probing::Probing(trace::Recording& recording) : recording_(recording) {
  choose("NCCL_SKEW_PROBE", {"off", "init", "periodic"}, mode_, problems_);
  if (mode_ == Mode::kPeriodic && environment("CUDA_DEVICE_MAX_CONNECTIONS") == "1") {
    mode_ = Mode::kInit;
    problems_.emplace_back(
        "with CUDA_DEVICE_MAX_CONNECTIONS=1 a probe would share the job's only queue, so it runs at the start only");
  }
}

bool Probing::record(cuda::Probe& probe, cuda::Probe::Patience patience) {
  const bool worked_before = probe.problem().empty();
  const std::vector<trace::TimerSample> samples = probe.run(patience);
  for (const trace::TimerSample& sample : samples) recording_.post(sample);
  if (worked_before && !probe.problem().empty()) recording_.warn("the GPU timer probe has stopped: " + probe.problem());
  return !samples.empty();
}

void Probing::attend(const trace::Gpu& gpu) {
  constexpr int kLaunches = 4;
  constexpr useconds_t kApart = 20'000;  // so that they also limit the timer's rate
  for (const std::string& problem : problems_) recording_.warn(problem);
  pid_t owner = 0;
  if (mode_ == Mode::kOff || (!g_owner.compare_exchange_strong(owner, getpid()) && owner != getpid())) return;

  const auto probe = std::make_shared<cuda::Probe>(cuda::Driver(cuda::Driver::Load::kIfPresent), gpu.index);
  if (!probe->problem().empty()) return recording_.warn("the GPU timer probe is off: " + probe->problem());
  bool answered = false;
  for (int launch = 0; launch < kLaunches; ++launch) {
    if (launch > 0) usleep(kApart);
    answered = record(*probe, cuda::Probe::kWhileIdle) || answered;
  }
  // A kernel that has never run may not be loaded yet, and loading it later could deadlock against a collective.
  if (!answered) return recording_.warn("the GPU timer probe is off: its kernel did not answer in time");
  if (mode_ != Mode::kPeriodic) return;
  const std::lock_guard lock(mutex_);
  probes_.push_back(probe);
  if (probes_.size() == 1 && std::atexit(stop_at_exit) == 0)
    start_background_thread("nccl-skew probe", [this] { run(); });
}

void Probing::run() {
  for (;;) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(kInterval));
    std::unique_lock lock(mutex_);
    const auto probes = probes_;
    lock.unlock();
    for (const auto& probe : probes) {
      g_in_cuda = true;
      if (!g_no_more_probes && recording_.active()) record(*probe, cuda::Probe::kWhileBusy);
      g_in_cuda = false;
    }
  }
}

}  // namespace nccl_skew::plugin
