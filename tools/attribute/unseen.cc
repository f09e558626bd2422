// A wait in another library's kernel looks like the rank's own work, so the rank that is blamed may be a victim.
#include <fmt/core.h>

#include "attribute/questions.h"
#include "model/format.h"

namespace nccl_skew {
namespace {

class UnseenExaminer : public Examiner {
 public:
  explicit UnseenExaminer(const Shard& shard) : team_(shard.team()), job_(shard.job()) {}

  void take(const Aside& aside) override {
    constexpr std::size_t kMostLibraries = 8;
    const auto* bypass = std::get_if<trace::Bypass>(&aside.record);
    if (bypass != nullptr && libraries_.size() < kMostLibraries) libraries_.insert(bypass->library);
  }

  void observe(const Layout& layout, std::span<const Outcome> outcomes) override {
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const Operation& operation = layout.operations()[i];
      if (!layout.stewards(operation)) continue;
      visits_ += operation.size;
      bytes_ += Total{outcomes[i].back_work.bytes} * operation.size;
      last_ = std::max(last_, operation.seen);
    }
  }

  void hand_in() override {
    visits_ = team_.reduce(visits_, std::plus());
    bytes_ = team_.reduce(bytes_, std::plus());
    last_ = team_.most(last_);
  }

  void conclude(Report& report) const override {
    for (const std::string& library : libraries_)
      report.unseen += (report.unseen.empty() ? "the job has loaded " : ", ") + library;
    if (libraries_.empty()) {
      report.unseen = describe_silence(report);
    } else {
      report.unseen += ", which can move data between GPUs without NCCL";
    }
    if (report.unseen.empty()) return;
    report.warnings.insert(report.warnings.begin(), "communication outside NCCL is not seen, and " + report.unseen);
    for (Finding& finding : report.findings) {
      const bool rests_on_absence = finding.kind == Kind::kNeverCalled || finding.kind == Kind::kNotStarted;
      if (finding.cause != Cause::kArrivalJitter && !rests_on_absence) continue;
      finding.proven = false;
      finding.context.emplace_back(
          "It may itself have been waiting for another rank, in communication outside NCCL, which is not seen.");
    }
  }

 private:
  // A hang has its own finding, and start-up is quiet in any job.
  std::string describe_silence(const Report& report) const {
    constexpr Nanos kShortestRun = 10 * kSecond;
    const bool hangs = std::any_of(report.findings.begin(), report.findings.end(),
                                   [](const Finding& f) { return f.cause == Cause::kHang; });
    if (!report.last_heard || hangs || job_.ranks.size() < 2) return {};
    const Nanos begin = job_.detail.empty() ? 0 : std::max<Nanos>(job_.detail.back().begin, 0);
    const Nanos length = *report.last_heard - begin;
    if (length < kShortestRun) return {};
    const double seconds = as_real(job_.ranks.size()) * as_real(length) / as_real(kSecond);
    if (as_real(visits_) < 0.1 * seconds && as_real(bytes_) < 1e6 * seconds) {
      return fmt::format("the communicators were nearly silent, with {} a rank in {}",
                         format_count(visits_ / job_.ranks.size(), "operation"), format_duration(as_real(length)));
    }
    const Nanos quiet = *report.last_heard - std::max(last_, begin);
    if (quiet < kShortestRun || quiet < length / 5 * 4) return {};
    return fmt::format("the communicators were silent for the last {} of {}", format_duration(as_real(quiet)),
                       format_duration(as_real(length)));
  }

  Team& team_;
  const Job& job_;
  std::set<std::string> libraries_;
  std::uint64_t visits_ = 0;
  Total bytes_ = 0;
  Nanos last_ = 0;
};

}  // namespace

std::unique_ptr<Examiner> make_unseen_examiner(const Shard& shard) { return std::make_unique<UnseenExaminer>(shard); }

}  // namespace nccl_skew
