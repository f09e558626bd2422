#include "kernel_times.h"

#include <map>

#include "model/recent_kernels.h"

namespace nccl_skew {
namespace {

// How far apart in a trace an operation and its kernel may lie.
constexpr Nanos kPatience = 10 * kSecond;

void complete(Call& call, const trace::KernelRun& run) {
  call.input_age = static_cast<float>(run.input_age);
  call.awaited = run.awaited;
  if (call.usable()) return;
  call.kernel_start = run.start;
  call.kernel_end = run.end;
  call.seen = std::max(call.seen, run.end);
}

class KernelTimes final : public Source, Intake {
 public:
  KernelTimes(std::unique_ptr<Source> source, Workers& workers) : source_(std::move(source)), workers_(workers) {}

  const Job& job() const override { return source_->job(); }
  Capabilities capabilities() const override { return source_->capabilities(); }
  Losses losses() const override { return source_->losses(); }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    intake_ = &intake;
    evidence_ = &evidence;
    scanned_ = evidence.telemetry.size();
    const std::optional<Nanos> read_to = source_->advance(origins, *this, evidence);
    scan();
    std::optional<Nanos> settled = read_to;
    for (auto& entry : gpus_) {
      Gpu& gpu = entry.second;
      const RawTime origin = origins[job().ranks[entry.first].host];
      std::erase_if(gpu.held, [&](Call& call) {
        const Nanos seen = to_nanos(as_real(call.seen - origin));
        if (const trace::KernelRun* run = gpu.kernels.find(call)) {
          complete(call, *run);
        } else if (read_to && seen > *read_to - kPatience) {
          settled = std::min(*settled, seen);
          return false;
        }
        intake.take(call);
        return true;
      });
      if (read_to) gpu.kernels.forget_before(origin + (*read_to - 2 * kPatience));
    }
    return workers_.least(settled);
  }

 private:
  struct Gpu {
    RecentKernels<trace::KernelRun> kernels;
    std::vector<Call> held;
  };

  void scan() {
    for (; scanned_ < evidence_->telemetry.size(); ++scanned_) {
      const Telemetry& item = evidence_->telemetry[scanned_];
      const auto* activity = std::get_if<trace::KernelActivity>(&item.record);
      if (activity == nullptr) continue;
      for (const Index rank : item.ranks) {
        if (rank != kNobody) gpus_.try_emplace(rank);
      }
      for (const trace::KernelRun& run : activity->runs) {
        if (const Index rank = item.rank_of(run.gpu); rank != kNobody && run.start && run.end >= run.start)
          gpus_[rank].kernels.add(run);
      }
    }
  }

  void take(const Call& call) override {
    constexpr std::uint32_t kNoKernel = trace::Operation::kCopyEngine | trace::Operation::kToSelf;
    if ((call.usable() || call.flaw == Flaw::kUnstamped || call.flaw == Flaw::kShifted) && call.launched &&
        (call.flags & kNoKernel) == 0) {
      scan();
      if (const auto gpu = gpus_.find(call.rank); gpu != gpus_.end()) return gpu->second.held.push_back(call);
    }
    intake_->take(call);
  }
  void take(Index process, const trace::Transfer& transfer) override { intake_->take(process, transfer); }
  void take(const UnstampedCalls& calls) override { intake_->take(calls); }
  void end(Index rank) override {
    if (!gpus_.contains(rank)) intake_->end(rank);
  }

  std::unique_ptr<Source> source_;
  Workers& workers_;
  std::map<Index, Gpu> gpus_;  // of the ranks that record kernels
  // During `advance`.
  Intake* intake_ = nullptr;
  Evidence* evidence_ = nullptr;
  std::size_t scanned_ = 0;
};

}  // namespace

std::unique_ptr<Source> with_kernel_times(std::unique_ptr<Source> source, Workers& workers) {
  return std::make_unique<KernelTimes>(std::move(source), workers);
}

}  // namespace nccl_skew
