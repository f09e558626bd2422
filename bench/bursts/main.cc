// bench-bursts FIRST_SEED JOBS    scores so many serving jobs for each fault, in bursts and stamped whole
// With --each it prints every job, and only in bursts.
#include <fmt/core.h>

#include "analysis/analysis.h"
#include "parallel/threads.h"
#include "scenarios/burst_score.h"
#include "sim/noise.h"
#include "sources/sources.h"

namespace nccl_skew {
namespace {

constexpr double kLength = 24 * sim::kSec;

struct Case {
  const char* name;
  double period;  // of stalls; 0 is a slow GPU, and less than that no fault
};
constexpr std::array kCases{Case{"None", -1}, Case{"A GPU is 2 to 3 times as slow", 0},
                            Case{"A stall every 10 ms", 10 * sim::kMs}, Case{"A stall every 100 ms", 100 * sim::kMs},
                            Case{"A stall every second", sim::kSec}};

struct Run {
  double stamped = 0;
  double bytes = 0;
  scenario::FaultScore fault;
  scenario::LiveScore live;
  bool accused_an_innocent = false;

  double error() const { return std::abs(fault.priced.likely - fault.truth); }
  bool prompt() const { return live.named_after && *live.named_after <= 10 * sim::kSec; }
};

sim::Plan draw(const Case& kind, std::uint64_t seed) {
  sim::Plan plan = sim::draw_fast_server(seed, kLength);
  sim::Noise noise(seed * 0x9e3779b97f4a7c15);
  const int rank = 1 + noise.below(3);
  const double onset = noise.chance(0.3) ? 0 : noise.uniform(1, 10) * sim::kSec;
  if (kind.period >= 0)
    plan.faults = {scenario::recurring_stall(plan, rank, onset, kind.period, noise.uniform(0.03, 0.2))};
  if (kind.period == 0) {
    plan.faults[0].type = sim::FaultType::kSlowGpu;
    plan.faults[0].size = noise.uniform(1, 2);
  }
  return plan;
}

Run run_job(const sim::Plan& plan) {
  const sim::Scratch scratch;
  Run run{.live = scenario::follow_live(plan, scratch.path(), sim::simulate(plan, scratch.path()))};
  const Report report = analyse(*open_job({scratch.path()}, "").source, {});
  run.stamped = report.stamped_share();
  for (const auto& file : std::filesystem::directory_iterator(scratch.path())) run.bytes += as_real(file.file_size());
  if (!plan.faults.empty()) run.fault = scenario::score_fault(report, plan, 0);
  const auto accuses = [&](const Finding& finding) { return scenario::accuses_an_innocent(finding, plan); };
  run.accused_an_innocent = run.live.accused_an_innocent || std::ranges::any_of(report.findings, accuses);
  return run;
}

void print_row(const Case& kind, bool bursts, const std::vector<Run>& runs) {
  const auto count = [&](auto holds) { return std::to_string(std::ranges::count_if(runs, holds)); };
  const auto of_faults = [&](const std::string& figure) { return kind.period < 0 ? "" : figure; };
  fmt::print("| {} | {} | {:.1f}% | {:.1f} | {} | {} | {} | {} | {} |\n", kind.name, bursts ? "0.1%" : "off",
             100 * std::ranges::max(runs, {}, &Run::stamped).stamped,
             std::ranges::max(runs, {}, &Run::bytes).bytes / 1e6,
             count([](const Run& r) { return r.accused_an_innocent; }),
             of_faults(count([](const Run& r) { return r.fault.named; })),
             of_faults(count([](const Run& r) { return r.prompt(); })),
             of_faults(count([](const Run& r) { return r.error() <= 0.02; })),
             of_faults(fmt::format("{:.3f}", std::ranges::max(runs, {}, &Run::error).error())));
  std::fflush(stdout);
}

void score(std::uint64_t first_seed, std::size_t jobs, bool each) {
  set_thread_count(1);
  fmt::print(
      "| Fault | Budget | Most stamped | Most MB | An innocent named | Named | Live within 10 s | `lost_share` within "
      "0.02 | Worst error |\n|---|---|---:|---:|---:|---:|---:|---:|---:|\n");
  for (const Case& kind : kCases) {
    for (const bool bursts : {true, false}) {
      if (each && !bursts) continue;
      std::vector<Run> runs;
      for (std::uint64_t seed = first_seed; seed < first_seed + jobs; ++seed) {
        sim::Plan plan = draw(kind, seed);
        if (!bursts) plan.budget = 0;
        const Run& run = runs.emplace_back(run_job(plan));
        if (!each) continue;
        fmt::print(
            "  {}: {} layers, {:.3f} stamped, costs {:.3f}, priced {:.3f} ({:.3f} to {:.3f}), live after {:.1f} s\n",
            seed, plan.model.layers, run.stamped, run.fault.truth, run.fault.priced.likely, run.fault.priced.lower,
            run.fault.priced.upper, run.live.named_after.value_or(kInfinity) / sim::kSec);
      }
      print_row(kind, bursts, runs);
    }
  }
}

}  // namespace
}  // namespace nccl_skew

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    nccl_skew::score(std::stoull(words.at(0)), std::max(std::stoul(words.at(1)), 1UL), words.back() == "--each");
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\nusage: bench-bursts FIRST_SEED JOBS [--each]\n", error.what());
    return 2;
  }
}
