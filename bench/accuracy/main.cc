// bench-accuracy FIRST_SEED JOBS [--misses]   scores the analysis on simulated jobs, as Markdown
// bench-accuracy --write SEED DIR             writes one of those jobs' traces
#include <fmt/core.h>

#include "accuracy/draw.h"
#include "accuracy/score.h"
#include "analysis/analysis.h"
#include "parallel/threads.h"
#include "scenarios/rate.h"
#include "sim/scratch.h"
#include "sources/sources.h"

namespace bench {
namespace {

using nccl_skew::Cause;

constexpr std::array kFaultNames{"late GPU",     "late host",   "slow stage",  "moving lateness", "slow link",
                                 "jittery link", "slow NIC",    "shared path", "slow group",      "clock offset",
                                 "clock step",   "clock drift", "clock on UTC"};

struct Trial {
  sim::Plan plan;
  JobScore score;
  std::vector<std::string> findings;
};

std::vector<Trial> run_trials(std::uint64_t first_seed, std::size_t count,
                              const std::function<sim::Plan(std::uint64_t)>& draw) {
  std::vector<Trial> trials(count);
  nccl_skew::parallel_for(count, [&](std::size_t i) {
    Trial& trial = trials[i];
    const sim::Scratch scratch;
    trial.plan = draw(first_seed + i);
    const sim::Truth truth = sim::simulate(trial.plan, scratch.path());
    const nccl_skew::Report report = nccl_skew::analyse(*nccl_skew::open_job({scratch.path()}, "").source, {});
    trial.score = score(trial.plan, truth, report);
    for (const auto& finding : report.findings) trial.findings.push_back(finding.summary);
  });
  return trials;
}

using nccl_skew::scenario::Rate;

bool large(const sim::Fault& fault) { return std::abs(fault.size) >= 50 * sim::kUs; }

void print_matrix(const std::vector<Trial>& trials) {
  fmt::print(
      "| Fault of 50 µs or more | arrival_jitter | network_jitter | clock_error | no finding | Right, and no innocent "
      "named |\n|---|---|---|---|---|---|\n");
  for (std::size_t type = 0; type < kFaultNames.size(); ++type) {
    std::array<int, 4> verdicts{};
    Rate right;
    for (const Trial& trial : trials) {
      for (const FaultScore& one : trial.score.faults) {
        if (static_cast<std::size_t>(one.fault.type) != type || !large(one.fault)) continue;
        ++verdicts[one.verdict ? static_cast<std::size_t>(*one.verdict) : 3];
        right.add(one.right);
      }
    }
    fmt::print("| {} | {} | {} | {} | {} | {} |\n", kFaultNames[type], verdicts[0], verdicts[1], verdicts[2],
               verdicts[3], right.text());
  }
  std::array<int, 4> healthy{};
  for (const Trial& trial : trials) {
    if (trial.plan.faults.empty())
      ++healthy[trial.score.innocents.empty() ? 3 : static_cast<std::size_t>(trial.score.innocents.front())];
  }
  fmt::print("| healthy job | {} | {} | {} | {} | |\n\n", healthy[0], healthy[1], healthy[2], healthy[3]);
}

void print_rates(const std::vector<Trial>& trials) {
  std::map<std::string, Rate> rates;
  JobScore clocks;
  for (const Trial& trial : trials) {
    const JobScore& score = trial.score;
    for (const FaultScore& one : score.faults) {
      const std::string size = large(one.fault)                            ? "50 µs or more"
                               : std::abs(one.fault.size) == 20 * sim::kUs ? "20 µs"
                                                                           : "20 to 50 µs";
      if (one.origin_right) rates["Right origin, of late GPUs and hosts that were named"].add(*one.origin_right);
      rates["Right cause and culprit, faults of " + size].add(one.right);
      rates["Right by \"blame the last to arrive\", faults of " + size].add(one.naive_right);
      if (large(one.fault) && one.fault.type <= sim::FaultType::kLateHost)
        rates["Right by \"blame the last to arrive\", late GPUs and hosts only"].add(one.naive_right);
    }
    const auto is_clock = [](const FaultScore& one) { return one.cause == Cause::kClockError; };
    if (score.faults.empty()) {
      rates["Healthy jobs with a finding"].add(!trial.findings.empty());
    } else if (std::ranges::all_of(score.faults, is_clock)) {
      rates["Jobs with only clock faults in which a rank is blamed"].add(score.rank_blamed);
    }
    rates["Jobs with a true clock or timer offset outside its bounds"].add(score.offsets_outside > 0);
    rates["Jobs with a null clock bound"].add(score.unbounded > 0);
    for (auto list : {&JobScore::clock_errors, &JobScore::widths, &JobScore::widths_per_link}) {
      (clocks.*list).insert((clocks.*list).end(), (score.*list).begin(), (score.*list).end());
    }
  }
  fmt::print("| Measure | Result |\n|---|---|\n");
  for (const auto& [name, rate] : rates) fmt::print("| {} | {} |\n", name, rate.text());
  fmt::print("| Error of a host's clock estimate: median, 99th percentile | {:.2f} µs, {:.1f} µs |\n",
             nccl_skew::quantile(clocks.clock_errors, 0.5) / sim::kUs,
             nccl_skew::quantile(clocks.clock_errors, 0.99) / sim::kUs);
  fmt::print("| Median width of its bounds, in smallest round trips to the reference host | {:.2f} |\n",
             nccl_skew::median(clocks.widths));
  fmt::print("| The same, in smallest round trips over any one link | {:.2f} |\n",
             nccl_skew::median(clocks.widths_per_link));
}

void print_misses(const std::vector<Trial>& trials) {
  for (const auto& [plan, score, findings] : trials) {
    const bool missed =
        std::ranges::any_of(score.faults, [](const FaultScore& one) { return !one.right && large(one.fault); });
    if (!missed && score.innocents.empty() && score.offsets_outside == 0) continue;
    fmt::print("seed {}: tp{} dp{} pp{} x{} piece {:.0f} µs{}{}{}{}{}{}, {} outside\n", plan.seed, plan.tensor,
               plan.data, plan.pipeline, plan.gpus_per_host, plan.piece / sim::kUs, plan.tree ? " tree" : "",
               plan.ntp ? " ntp" : "", plan.experts ? " experts" : "", plan.broadcasts ? " broadcasts" : "",
               plan.checkpoints ? " checkpoints" : "", plan.idle_gap > 0 ? " idle" : "", score.offsets_outside);
    for (const FaultScore& one : score.faults) {
      const sim::Fault& fault = one.fault;
      fmt::print("  {} {:.0f} µs from step {}{}: {} ranks from {}, {} links from {} to {}\n",
                 kFaultNames[static_cast<std::size_t>(fault.type)], fault.size / sim::kUs, fault.first_step,
                 fault.once_a_step ? " once a step" : "", fault.ranks.size(), fault.ranks.empty() ? -1 : fault.ranks[0],
                 fault.links.size(), fault.links.empty() ? -1 : fault.links[0].from,
                 fault.links.empty() ? -1 : fault.links[0].to);
    }
    for (std::size_t i = 0; i < std::min<std::size_t>(findings.size(), 3); ++i) fmt::print("    {}\n", findings[i]);
  }
}

void run(std::uint64_t first_seed, std::size_t jobs, std::set<std::string> flags) {
  const bool misses = flags.erase("--misses") > 0;
  const bool phc = flags.erase("--phc") > 0;
  const bool probe = flags.erase("--probe") > 0;
  if (!flags.empty()) throw std::invalid_argument("unknown option " + *flags.begin());
  const std::vector<Trial> trials = run_trials(first_seed, jobs, [&](std::uint64_t seed) {
    sim::Plan plan = draw_job(seed);
    plan.phc = plan.daemon = phc;
    plan.ntp = plan.ntp && !phc;
    plan.probe = probe;
    return plan;
  });
  print_matrix(trials);
  print_rates(trials);
  std::vector<Trial> special = run_trials(first_seed, jobs / 100, draw_ntp_job);
  Rate quiet;
  for (const Trial& trial : special) quiet.add(trial.findings.empty());
  fmt::print("| Healthy 64-host jobs on NTP with no finding | {} |\n", quiet.text());
  for (const int jitter : {20, 50, 100}) {
    Rate named;
    for (Trial& trial : run_trials(first_seed, jobs / 20,
                                   [&](std::uint64_t seed) { return draw_jittery_job(seed, jitter * sim::kUs); })) {
      for (const FaultScore& one : trial.score.faults) named.add(one.right);
      for (FaultScore& one : trial.score.faults)
        one.fault.size = std::max(one.fault.size, 50 * sim::kUs);  // so that any miss is listed
      special.push_back(std::move(trial));
    }
    fmt::print("| Links named, of three with {} µs of jitter among 32 ranks | {} |\n", jitter, named.text());
  }
  if (!misses) return;
  print_misses(trials);
  print_misses(special);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words.size() == 3 && words[0] == "--write") {
      sim::simulate(bench::draw_job(std::stoull(words[1])), words[2]);
    } else {
      const std::size_t jobs = std::stoul(words.at(1));
      bench::run(std::stoull(words[0]), jobs, {words.begin() + 2, words.end()});
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\nusage: bench-accuracy FIRST_SEED JOBS [--misses] [--phc] [--probe] | --write SEED DIR\n",
               error.what());
    return 2;
  }
}
