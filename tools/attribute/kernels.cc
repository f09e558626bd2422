#include "attribute/kernels.h"

#include <fmt/core.h>

#include <map>

#include "model/format.h"
#include "model/key_index.h"
#include "model/recent_kernels.h"

namespace nccl_skew {
namespace {

class KernelExaminer final : public Examiner {
 public:
  explicit KernelExaminer(const Shard& shard) : team_(shard.team()) {}

  void take(const Aside& aside) override {
    const auto* activity = std::get_if<trace::KernelActivity>(&aside.record);
    if (activity == nullptr) return;
    dropped_ += activity->dropped;
    const auto name = [&](std::uint32_t position) {
      return intern(aside.host,
                    position > 0 && position <= activity->names.size() ? activity->names[position - 1].text : "");
    };
    for (const trace::KernelRun& run : activity->runs) {
      if (run.gpu < aside.ranks.size() && aside.ranks[run.gpu] != kNobody)
        gpus_[aside.ranks[run.gpu]].kernels.add({run, name(run.previous), name(run.longest)});
    }
  }

  void observe(const Layout& layout, std::span<const Outcome> outcomes) override {
    if (!team_.any(!gpus_.empty())) return;
    const auto& operations = layout.operations();
    std::vector<char> timed(operations.size());
    // Only a rank that was late by its own doing has the reason just before its arrival.
    std::vector<Caused> caused(operations.size());
    for (std::size_t i = 0; i < operations.size(); ++i) {
      for (const Visit& visit : operations[i].visits) {
        if (visit.usable() && visit.kernel_end) timed[i] = 1;
        if (visit.blame.culprit == visit.blame.waited_for) caused[i][visit.blame.culprit] += visit.blame.arrival_jitter;
      }
    }
    layout.collect(timed, [](char& into, char more) { into = std::max(into, more); });
    layout.agree(caused, [](Caused& into, const Caused& more) {
      for (const auto& [rank, wait] : more) into[rank] += wait;
    });
    for (std::size_t i = 0; i < operations.size(); ++i)
      timed_ += outcomes[i].wanted && timed[i] != 0 && layout.stewards(operations[i]) ? 1 : 0;

    constexpr Nanos kLongestKernel = 60 * kSecond;
    for (auto& [rank, gpu] : gpus_) {
      for (const auto& [visit, serial, i] : layout.seats(rank)) {
        if (outcomes[i].wanted && !operations[i].first) tally(gpu, *visit, caused[i]);
      }
      for (const Seat& seat : layout.seats(rank)) gpu.kernels.forget_before(seat.visit->seen - kLongestKernel);
    }
  }

  void hand_in() override {
    timed_ = team_.reduce(timed_, std::plus());
    dropped_ = team_.reduce(dropped_, std::plus());
    std::vector<std::pair<Index, Habits>> own;
    for (auto& [rank, gpu] : gpus_) {
      if (!team_.leads()) own.emplace_back(rank, std::move(gpu.habits));
    }
    team_.hand_in(own, [&](auto& one) { gpus_[one.first].habits = std::move(one.second); });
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
  using Preludes = std::map<std::pair<std::string, std::string>, Prelude>;  // by longest and last kernel
  using Caused = std::map<Index, Total>;                                    // an operation's wait, by culprit

  struct Habits {
    Preludes late;
    std::map<std::string, Mean> lengths;  // of each kernel, where it was the longest
  };
  struct Gpu {
    RecentKernels<Run> kernels;
    Habits habits;
  };

  Name intern(Index host, const std::string& name) {
    constexpr std::size_t kMaxNames = 4096;  // of a host
    constexpr std::size_t kLongestName = 200;
    const std::string kept = name.substr(0, kLongestName);
    KeyIndex& known = names_by_host_[host];
    const std::uint64_t key = std::hash<std::string>()(kept);
    if (known.size() < kMaxNames) known.add(key);
    return &*names_.insert(known.find(key) != kNobody ? kept : "another kernel").first;
  }

  static void tally(Gpu& gpu, const Visit& visit, const Caused& caused) {
    const Run* run = visit.launched ? gpu.kernels.find(visit) : gpu.kernels.find_in_graph(visit);
    if (run == nullptr) return;
    gpu.habits.lengths[*run->longest_name].add(as_real(run->longest_length), 1);
    const auto wait = caused.find(visit.rank);
    if (wait == caused.end()) return;
    Prelude& prelude = gpu.habits.late[{*run->longest_name, *run->previous_name}];
    prelude.length.add(as_real(run->longest_length), as_real(wait->second));
    prelude.idle.add(as_real(run->idle), as_real(wait->second));
  }

  std::string describe(const Finding& finding) const {
    const std::set<Index> late(finding.ranks.begin(), finding.ranks.end());
    Preludes preludes;
    for (const Index rank : late) {
      if (!gpus_.contains(rank)) continue;
      for (const auto& [kernels, prelude] : gpus_.at(rank).habits.late) {
        preludes[kernels].length.add(prelude.length);
        preludes[kernels].idle.add(prelude.idle);
      }
    }
    const auto usual = std::ranges::max_element(preludes, {}, [](const auto& one) { return one.second.idle.weight; });
    if (usual == preludes.end() || usual->second.idle.weight <= 0) return "";
    const auto& [longest, last] = usual->first;
    const std::string idle = format_duration(usual->second.idle.value());
    if (longest.empty())
      return fmt::format("Before the late arrivals the GPU ran no other kernel, and was idle for {}.", idle);
    Mean elsewhere;
    for (const auto& [rank, gpu] : gpus_) {
      if (!late.contains(rank) && gpu.habits.lengths.contains(longest)) elsewhere.add(gpu.habits.lengths.at(longest));
    }
    return fmt::format("Before the late arrivals the GPU ran {} for {}{}{}, and was then idle for {}.", longest,
                       format_duration(usual->second.length.value()),
                       elsewhere.weight > 0 ? " (" + format_duration(elsewhere.value()) + " on other ranks)" : "",
                       last == longest ? "" : fmt::format(", ended with {}", last), idle);
  }

  Team& team_;
  std::map<Index, Gpu> gpus_;
  std::set<std::string> names_;
  std::map<Index, KeyIndex> names_by_host_;
  std::uint64_t timed_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace

std::unique_ptr<Examiner> make_kernel_examiner(const Shard& shard) { return std::make_unique<KernelExaminer>(shard); }

}  // namespace nccl_skew
