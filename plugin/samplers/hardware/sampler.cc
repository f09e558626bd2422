// Samples the hardware from a thread of its own, since a driver may block for seconds when its device is sick.
#include "samplers/sampler.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "nccl_skew/host_turn.h"
#include "process/settings.h"
#include "process/thread.h"
#include "samplers/hardware/nvml.h"
#include "samplers/hardware/sensors.h"

namespace nccl_skew::plugin {
namespace {

// Once a second, or more seldom where that would take over 2% of the time.
class Pace {
 public:
  void run(const auto& work) {
    const RawTime start = raw_now();
    if (start < due_) return;
    work();
    due_ = start + std::min(50 * (raw_now() - start), 30 * kSecond);
  }

 private:
  RawTime due_;
};

// NVML must not be called while `exit` takes it apart. The process that is calling it is noted, for a forked child.
std::atomic<bool> g_exiting{false};
std::atomic<pid_t> g_inside_nvml{0};

void leave_nvml_at_exit() {
  g_exiting = true;
  for (int waited = 0; g_inside_nvml == getpid() && waited < 200; ++waited) usleep(1000);
}

class HardwareSampler : public Sampler {
 public:
  HardwareSampler(trace::Recording& recording, const trace::Process& process, bool sampling)
      : recording_(recording), process_(process), sampling_(sampling) {}

  void attend(const trace::Gpu& gpu) override {
    const std::lock_guard lock(mutex_);
    gpus_.push_back(gpu);
    if (gpus_.size() > 1) return;
    if (sampling_) {
      nvml_.emplace();
      std::atexit(leave_nvml_at_exit);
    }
    start_background_thread("nccl-skew-hw", [this] { run(); });
  }

 private:
  void run() {
    CpuQuota quota;
    RdmaPorts ports;
    HostTurn quota_turn("cgroup " + quota.folder(), process_);
    HostTurn ports_turn("rdma", process_);
    Pace gpu_pace;
    Pace ports_pace;
    usleep(200'000);
    for (std::uint64_t tick = 0; !g_exiting; ++tick, sleep(1)) {
      if (!recording_.active()) {
        quota_turn.release();
        ports_turn.release();
        quota.forget();
        ports.forget();
        continue;
      }
      // Libraries are mostly loaded early.
      if ((tick & (tick - 1)) == 0 || tick % 256 == 0) post_bypasses();
      if (!sampling_) continue;
      if (!quota.folder().empty() && quota_turn.held()) {
        if (const auto throttling = quota.sample()) recording_.post(*throttling);
      }
      if (ports_turn.held()) {
        ports_pace.run([&] {
          for (trace::PortChange& change : ports.sample()) recording_.post(std::move(change));
        });
      }
      gpu_pace.run([this] { post_gpus(); });
    }
  }

  void post_bypasses() {
    for (const std::string& library : find_bypasses()) {
      if (bypasses_.insert(library).second) recording_.post(trace::Bypass{library});
    }
  }

  void post_gpus() {
    std::unique_lock lock(mutex_);
    const std::vector<trace::Gpu> gpus = gpus_;
    lock.unlock();
    for (const trace::Gpu& gpu : gpus) {
      g_inside_nvml = static_cast<pid_t>(process_.pid);
      const auto state = nvml_ && !gpu.pci.empty() && !g_exiting ? nvml_->sample(gpu) : std::nullopt;
      g_inside_nvml = 0;
      if (state) recording_.post(*state);
    }
  }

  trace::Recording& recording_;
  const trace::Process process_;
  const bool sampling_;
  std::mutex mutex_;
  std::vector<trace::Gpu> gpus_;
  std::optional<Nvml> nvml_;
  std::set<std::string> bypasses_;
};

}  // namespace

std::unique_ptr<Sampler> make_hardware_sampler(trace::Recording& recording, const trace::Process& process) {
  bool sampling = true;
  std::vector<std::string> problems;
  choose("NCCL_SKEW_HARDWARE", {"0", "1"}, sampling, problems);
  for (const std::string& problem : problems) recording.warn(problem);
  return std::make_unique<HardwareSampler>(recording, process, sampling);
}

}  // namespace nccl_skew::plugin
