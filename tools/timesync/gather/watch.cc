#include "watch.h"

#include <fmt/core.h>
#include <unistd.h>

#include "cuda/probe.h"
#include "evidence.h"
#include "nccl_skew/clock/phc_watch.h"
#include "nccl_skew/clock/system_clock.h"

namespace nccl_skew::timesync {
namespace {

using trace::PhcState;

constexpr Nanos kInterval = 125 * kMillisecond;  // so that the taus include whole seconds
constexpr int kRoundsPerQuestion = 8;
constexpr std::size_t kRoom = 1 << 18;

class Watcher {
 public:
  explicit Watcher(bool probe_gpus) {
    out_.ptp4l = ptp4l_.ask();
    std::vector<clock::PhcInfo> infos = clock::list_phcs();
    clock::order_phcs(infos, out_.ptp4l ? out_.ptp4l->phc_index : -1, "");
    if (setting_ != "off" && !automatic()) {
      if (const auto info = clock::find_phc(setting_)) {
        std::erase_if(infos, [&](const clock::PhcInfo& other) { return other.device == info->device; });
        infos.insert(infos.begin(), *info);
        named_ = true;
      } else {
        out_.misnamed = true;
        warn(fmt::format("NCCL_SKEW_PHC={} names no device with a PHC", setting_));
      }
    }
    for (clock::PhcInfo& info : infos) phcs_.emplace_back(std::move(info));
    if (phcs_.empty()) warn("this machine has no PTP hardware clock, so a job's times come from its system clock");
    std::string why_none;
    if (probe_gpus) gpus_ = cuda::open_idle_gpus(why_none);
    if (!why_none.empty()) warn("no GPU timer was probed: " + why_none);
    answered_.resize(gpus_.size());
  }

  void read() {
    evidence_.add(clock::sample_system_clock());
    for (clock::PhcWatch& phc : phcs_) {
      for (const trace::ClockSample& sample : phc.sample()) evidence_.add(sample, phc.info().device);
    }
    for (std::size_t i = 0; i < gpus_.size(); ++i) {
      for (const trace::TimerSample& sample : gpus_[i].probe->run(cuda::Probe::kWhileIdle)) {
        evidence_.add(sample, name_of(gpus_[i]), 0);
        answered_[i] = true;
      }
    }
  }

  void ask() {
    out_.ptp4l = ptp4l_.ask();
    out_.chrony = chrony_.ask();
    note_phcs();
    for (const trace::SyncStatus& status : out_.phcs) evidence_.add(status);
    if (out_.chrony) evidence_.add(out_.chrony->status);
    if (!out_.ptp4l) return;
    trace::SyncStatus status = out_.ptp4l->status;
    const auto steered = [&](const clock::PhcWatch& phc) { return phc.info().index == out_.ptp4l->phc_index; };
    if (std::ranges::any_of(phcs_, steered)) return;
    if (status.source == trace::ClockSource::kPhc) {
      status.device = "ptp4l's PHC";
      status.problem = "it is not among the clocks that this process can see";
    }
    evidence_.add(status);
  }

  bool undecided() {
    note_phcs();
    return std::ranges::any_of(out_.phcs, [](const auto& status) { return status.phc == PhcState::kUnknown; });
  }

  Watched finish() && {
    for (std::size_t i = 0; i < out_.phcs.size() && !out_.chosen && (automatic() || (named_ && i == 0)); ++i) {
      const PhcState state = out_.phcs[i].phc;
      if (state == PhcState::kInUse || (named_ && state == PhcState::kUndisciplined)) out_.chosen = i;
    }
    for (std::size_t i = 0; i < gpus_.size(); ++i) {
      const std::string& problem = gpus_[i].probe->problem();
      if (!problem.empty() || !answered_[i])
        warn(name_of(gpus_[i]) + ": " +
             (problem.empty() ? "the probe never started in time; the GPU may be busy" : problem));
    }
    if (!out_.ptp4l && !out_.chrony)
      warn("neither ptp4l nor chronyd answered; NCCL_SKEW_PTP4L and NCCL_SKEW_CHRONY name sockets in unusual places");
    out_.gathered.subject = "this machine";
    evidence_.move_to(out_.gathered);
    for (Device& device : out_.gathered.devices)
      device.chosen = device.path == (out_.chosen ? out_.phcs[*out_.chosen].device : "system");
    return std::move(out_);
  }

 private:
  static std::string name_of(const cuda::IdleGpu& gpu) { return fmt::format("GPU {} timer", gpu.gpu.index); }
  bool automatic() const { return setting_.empty() || setting_ == "auto"; }
  void warn(std::string text) { out_.gathered.warnings.push_back(std::move(text)); }
  void note_phcs() {
    out_.phcs.clear();
    for (clock::PhcWatch& phc : phcs_) out_.phcs.push_back(phc.status(out_.ptp4l));
  }

  std::string setting_ = environment("NCCL_SKEW_PHC");
  bool named_ = false;
  clock::Ptp4lWatch ptp4l_;
  clock::ChronyWatch chrony_;
  std::vector<clock::PhcWatch> phcs_;
  std::vector<cuda::IdleGpu> gpus_;
  std::vector<bool> answered_;
  HostEvidence evidence_{"", raw_now(), system_now(), kRoom};
  Watched out_;
};

}  // namespace

Watched watch_machine(Nanos duration, bool probe_gpus, const std::atomic<bool>& stop) {
  constexpr int kRoundsToDecide = 10;
  Watcher watcher(probe_gpus);
  const RawTime start = raw_now();
  for (int round = 0; !stop; ++round) {
    watcher.read();
    if (raw_now() - start >= duration && (round >= kRoundsToDecide || !watcher.undecided())) break;
    if (round % kRoundsPerQuestion == 1) watcher.ask();
    // To the next whole interval, and never so soon that a PHC has no time to show that it runs.
    Nanos pause = kInterval - (raw_now() - start) % kInterval;
    if (pause < kInterval / 2) pause += kInterval;
    usleep(static_cast<useconds_t>(pause / kMicrosecond));
  }
  watcher.ask();
  return std::move(watcher).finish();
}

}  // namespace nccl_skew::timesync
