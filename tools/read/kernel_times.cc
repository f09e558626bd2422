#include "read/kernel_times.h"

#include <map>

#include "model/recent_kernels.h"

namespace nccl_skew {
namespace {

// How far apart in a trace an operation and its kernel may lie.
constexpr Nanos kPatience = 10 * kSecond;

void complete(Visit& visit, const trace::KernelRun& run) {
  visit.input_age = static_cast<float>(run.input_age);
  visit.awaited = run.awaited;
  if (visit.usable()) return;
  visit.kernel_start = run.start;
  visit.kernel_end = run.end;
  visit.seen = std::max(visit.seen, run.end);
}

class KernelTimes final : public Source, Intake {
 public:
  KernelTimes(std::unique_ptr<Source> source, Team& team) : source_(std::move(source)), team_(team) {}

  const Job& job() const override { return source_->job(); }
  Losses losses() const override { return source_->losses(); }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    intake_ = &intake;
    evidence_ = &evidence;
    scanned_ = evidence.asides.size();
    const std::optional<Nanos> read_to = source_->advance(origins, *this, evidence);
    scan();
    std::optional<Nanos> settled = read_to;
    for (auto& [rank, gpu] : gpus_) {
      const RawTime origin = origins[job().ranks[rank].host];
      std::erase_if(gpu.held, [&](Visit& visit) {
        const Nanos seen = to_nanos(as_real(visit.seen - origin));
        if (const trace::KernelRun* run = gpu.kernels.find(visit)) {
          complete(visit, *run);
        } else if (read_to && seen > *read_to - kPatience) {
          settled = std::min(*settled, seen);
          return false;
        }
        intake.take(visit);
        return true;
      });
      if (read_to) gpu.kernels.forget_before(origin + (*read_to - 2 * kPatience));
    }
    return team_.least(settled);
  }

 private:
  struct Gpu {
    RecentKernels<trace::KernelRun> kernels;
    std::vector<Visit> held;
  };

  void scan() {
    for (; scanned_ < evidence_->asides.size(); ++scanned_) {
      const Aside& aside = evidence_->asides[scanned_];
      const auto* activity = std::get_if<trace::KernelActivity>(&aside.record);
      if (activity == nullptr) continue;
      for (const Index rank : aside.ranks) {
        if (rank != kNobody) gpus_.try_emplace(rank);
      }
      for (const trace::KernelRun& run : activity->runs) {
        if (run.gpu < aside.ranks.size() && aside.ranks[run.gpu] != kNobody && run.start && run.end >= run.start)
          gpus_[aside.ranks[run.gpu]].kernels.add(run);
      }
    }
  }

  void take(const Visit& visit) override {
    constexpr std::uint32_t kNoKernel = trace::Operation::kCopyEngine | trace::Operation::kToSelf;
    if ((visit.usable() || visit.flaw == Flaw::kUnstamped || visit.flaw == Flaw::kShifted) && visit.launched &&
        (visit.flags & kNoKernel) == 0) {
      scan();
      if (const auto gpu = gpus_.find(visit.rank); gpu != gpus_.end()) return gpu->second.held.push_back(visit);
    }
    intake_->take(visit);
  }
  void take(Index process, const trace::Transfer& transfer) override { intake_->take(process, transfer); }
  void end(Index rank) override {
    if (!gpus_.contains(rank)) intake_->end(rank);
  }

  std::unique_ptr<Source> source_;
  Team& team_;
  std::map<Index, Gpu> gpus_;  // of the ranks that record kernels
  // During `advance`.
  Intake* intake_ = nullptr;
  Evidence* evidence_ = nullptr;
  std::size_t scanned_ = 0;
};

}  // namespace

std::unique_ptr<Source> with_kernel_times(std::unique_ptr<Source> source, Team& team) {
  return std::make_unique<KernelTimes>(std::move(source), team);
}

}  // namespace nccl_skew
