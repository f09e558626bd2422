// The clock evidence that callbacks do not give: the PHC, the time daemon's claim, and the probe's brackets.
#include "samplers/sampler.h"

#include "nccl_skew/clock/host_sampler.h"
#include "process/thread.h"
#include "samplers/clock/probing.h"

namespace nccl_skew::plugin {
namespace {

class ClockSampler final : public Sampler {
 public:
  ClockSampler(trace::Recording& recording, const trace::Process& process)
      : recording_(recording),
        turn_("clock", process),
        settings_{process.host, environment("NCCL_SKEW_PHC")},
        probing_(recording) {}

  void attend(const trace::Gpu& gpu) override {
    if (!std::exchange(started_, true)) {
      settings_.gpu_pci = gpu.pci;
      start_background_thread("nccl-skew clock", [this] { run(); });
    }
    probing_.attend(gpu);
  }

 private:
  // One process of the job samples for its host. The others stand by, in case it ends first.
  void run() {
    std::optional<clock::HostSampler> sampler;
    for (;;) {
      Nanos pause = kSecond;
      if (recording_.active() && turn_.held()) {
        if (!sampler) sampler.emplace(settings_);
        for (trace::Record& record : sampler->step()) recording_.post(std::move(record));
        pause = sampler->next_step() - raw_now();
      } else {
        sampler.reset();
        turn_.release();
      }
      std::this_thread::sleep_for(std::chrono::nanoseconds(pause));
    }
  }

  trace::Recording& recording_;
  HostTurn turn_;
  clock::HostSampler::Settings settings_;
  Probing probing_;
  bool started_ = false;
};

}  // namespace

std::unique_ptr<Sampler> make_clock_sampler(trace::Recording& recording, const trace::Process& process) {
  return std::make_unique<ClockSampler>(recording, process);
}

}  // namespace nccl_skew::plugin
