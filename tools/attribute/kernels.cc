#include "attribute/kernels.h"

#include <fmt/core.h>

#include <map>

#include "model/format.h"
#include "model/recent_kernels.h"

namespace nccl_skew {
namespace {

class KernelExaminer final : public Examiner {
 public:
  explicit KernelExaminer(const Options& options) : options_(options) {}

  void take(const Aside& aside) override {
    const auto* activity = std::get_if<trace::KernelActivity>(&aside.record);
    if (activity == nullptr) return;
    dropped_ += activity->dropped;
    const auto name = [&](std::uint32_t position) {
      return intern(position > 0 && position <= activity->names.size() ? activity->names[position - 1].text : "");
    };
    for (const trace::KernelRun& run : activity->runs) {
      if (run.gpu < aside.ranks.size() && aside.ranks[run.gpu] != kNobody)
        gpus_[aside.ranks[run.gpu]].kernels.add({run, name(run.previous), name(run.longest)});
    }
  }

  void observe(const Segment& segment, const Alignment& /*alignment*/) override {
    if (gpus_.empty()) return;
    for (const Operation& operation : segment.operations) {
      if (!options_.wants(operation)) continue;
      if (std::ranges::any_of(operation.visits, [](const Visit& v) { return v.usable() && v.kernel_end; })) ++timed_;
      if (!operation.first) tally(operation);
    }
    constexpr Nanos kLongestKernel = 60 * kSecond;
    for (const Operation& operation : segment.operations) {
      for (const Visit& visit : operation.visits) {
        if (const auto gpu = gpus_.find(visit.rank); gpu != gpus_.end())
          gpu->second.kernels.forget_before(visit.seen - kLongestKernel);
      }
    }
  }

  void conclude(Report& report) const override {
    for (Finding& finding : report.findings) {
      if (finding.cause != Cause::kArrivalJitter) continue;
      if (std::string sentence = describe(finding); !sentence.empty()) finding.context.push_back(std::move(sentence));
    }
    if (timed_ > 0) {
      report.warnings.push_back(
          fmt::format("CUPTI timed {} that NCCL did not stamp, with a wider bound", format_count(timed_, "operation")));
    }
    if (dropped_ > 0) report.warnings.push_back(fmt::format("CUPTI lost {}", format_count(dropped_, "kernel")));
  }

 private:
  using Name = const std::string*;
  struct Run : trace::KernelRun {
    Name previous_name;
    Name longest_name;
  };

  struct Mean {
    double sum = 0;
    double weight = 0;

    void add(double value, double share) {
      sum += value * share;
      weight += share;
    }
    void add(const Mean& other) { add(other.value(), other.weight); }
    double value() const { return weight > 0 ? sum / weight : 0; }
  };

  // Weighted by the wait that followed.
  struct Prelude {
    Mean length;
    Mean idle;
  };
  using Preludes = std::map<std::pair<std::string_view, std::string_view>, Prelude>;  // by longest and last kernel

  struct Gpu {
    RecentKernels<Run> kernels;
    Preludes late;
    std::map<std::string_view, Mean> lengths;  // of each kernel, where it was the longest
  };

  Name intern(const std::string& name) {
    constexpr std::size_t kMaxNames = 4096;
    constexpr std::size_t kLongestName = 200;
    const std::string kept = name.substr(0, kLongestName);
    return &*names_.insert(names_.size() < kMaxNames || names_.contains(kept) ? kept : "another kernel").first;
  }

  void tally(const Operation& operation) {
    // Only a rank that was late by its own doing has the reason just before its arrival.
    std::map<Index, double> caused;
    for (const Visit& visit : operation.visits) {
      if (visit.blame.culprit == visit.blame.waited_for)
        caused[visit.blame.culprit] += as_real(visit.blame.arrival_jitter);
    }
    for (const Visit& visit : operation.visits) {
      const auto found = gpus_.find(visit.rank);
      if (found == gpus_.end()) continue;
      Gpu& gpu = found->second;
      const Run* run = visit.launched ? gpu.kernels.find(visit) : gpu.kernels.find_in_graph(visit);
      if (run == nullptr) continue;
      gpu.lengths[*run->longest_name].add(as_real(run->longest_length), 1);
      if (!caused.contains(visit.rank)) continue;
      Prelude& prelude = gpu.late[{*run->longest_name, *run->previous_name}];
      prelude.length.add(as_real(run->longest_length), caused[visit.rank]);
      prelude.idle.add(as_real(run->idle), caused[visit.rank]);
    }
  }

  std::string describe(const Finding& finding) const {
    const std::set<Index> late(finding.ranks.begin(), finding.ranks.end());
    Preludes preludes;
    for (const Index rank : late) {
      if (!gpus_.contains(rank)) continue;
      for (const auto& [kernels, prelude] : gpus_.at(rank).late) {
        preludes[kernels].length.add(prelude.length);
        preludes[kernels].idle.add(prelude.idle);
      }
    }
    const auto usual = std::ranges::max_element(preludes, {}, [](const auto& one) { return one.second.idle.weight; });
    if (usual == preludes.end() || usual->second.idle.weight <= 0) return "";
    const auto [longest, last] = usual->first;
    const std::string idle = format_duration(usual->second.idle.value());
    if (longest.empty())
      return fmt::format("Before the late arrivals the GPU ran no other kernel, and was idle for {}.", idle);
    Mean elsewhere;
    for (const auto& [rank, gpu] : gpus_) {
      if (!late.contains(rank) && gpu.lengths.contains(longest)) elsewhere.add(gpu.lengths.at(longest));
    }
    return fmt::format("Before the late arrivals the GPU ran {} for {}{}{}, and was then idle for {}.", longest,
                       format_duration(usual->second.length.value()),
                       elsewhere.weight > 0 ? " (" + format_duration(elsewhere.value()) + " on other ranks)" : "",
                       last == longest ? "" : fmt::format(", ended with {}", last), idle);
  }

  const Options options_;
  std::map<Index, Gpu> gpus_;
  std::set<std::string> names_;
  std::uint64_t timed_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace

std::unique_ptr<Examiner> make_kernel_examiner(const Options& options) {
  return std::make_unique<KernelExaminer>(options);
}

}  // namespace nccl_skew
