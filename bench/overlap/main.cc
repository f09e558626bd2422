#include <fmt/core.h>

#include <future>

#include "analysis/analysis.h"
#include "cli/options/command.h"
#include "collect/playback.h"
#include "outputs/words/words.h"
#include "parallel/threads.h"
#include "scenarios/overlap_score.h"
#include "scenarios/rate.h"
#include "sim/draw_shapes.h"
#include "sources/sources.h"

namespace nccl_skew {
namespace {

using scenario::FaultScore;

constexpr std::array<std::string_view, 7> kShapes{"", "DDP", "FSDP", "HSDP", "1F1B", "experts", "serving"};

sim::Shape shape_named(std::string_view name) {
  const auto found = std::ranges::find(kShapes, name);
  if (found == kShapes.end() || name.empty()) throw std::invalid_argument(fmt::format("there is no shape {}", name));
  return static_cast<sim::Shape>(found - kShapes.begin());
}

struct Mode {
  bool live = false;
  bool sockets = false;
  bool healthy = false;  // the jobs are run without their faults
  int window = 3600;     // live, in seconds
};

struct Trial {
  sim::Plan plan;
  std::vector<FaultScore> scores;
  std::vector<std::string> false_findings;
};

// The collector's last report, with every innocent that it announced on the way.
Report follow_live(const sim::Plan& plan, Nanos window, std::vector<std::string>& false_findings) {
  live::Playback playback(window);
  playback.add(plan);
  Report last;
  std::set<std::string> wrong;
  playback.play([&](const collect::Overview& overview) {
    if (overview.jobs.empty() || !overview.jobs.front()->running) return;
    last = overview.jobs.front()->window;
    for (const Finding& finding : last.findings) {
      if (scenario::accuses_an_innocent(finding, plan) && wrong.insert(finding_id(last.job, finding)).second)
        false_findings.push_back(finding.summary);
    }
  });
  return last;
}

// A live finding may be on probation for 20 s, so those jobs run for longer than that.
sim::Plan draw(sim::Shape shape, std::uint64_t seed, Mode mode) {
  constexpr double kLiveLength = 30 * sim::kSec;
  sim::Plan plan = sim::draw_overlapping_job(shape, seed);
  plan.rdma = !mode.sockets;
  if (mode.healthy) plan.faults.clear();
  if (!mode.live) return plan;
  plan.piece *= shape == sim::Shape::kServing ? 8 : 4;
  const std::vector<double> starts = sim::run(plan).step_starts;
  plan.steps = std::max(plan.steps, static_cast<int>(plan.steps * kLiveLength / starts.back()) + 15);
  for (sim::Fault& fault : plan.faults)
    fault.size *= fault.type == sim::FaultType::kLoaderStall ? shape == sim::Shape::kServing ? 8 : 4 : 1;
  return plan;
}

Trial run_trial(sim::Shape shape, std::uint64_t seed, Mode mode) {
  Trial trial{draw(shape, seed, mode)};
  Report report;
  if (mode.live) {
    report = follow_live(trial.plan, mode.window * kSecond, trial.false_findings);
  } else {
    const sim::Scratch scratch;
    sim::simulate(trial.plan, scratch.path());
    report = analyse(*open_job({scratch.path()}, "").source, {});
    for (const Finding& finding : report.findings) {
      if (scenario::accuses_an_innocent(finding, trial.plan)) trial.false_findings.push_back(finding.summary);
    }
  }
  for (std::size_t i = 0; i < trial.plan.faults.size(); ++i)
    trial.scores.push_back(scenario::score_fault(report, trial.plan, i));
  return trial;
}

using nccl_skew::scenario::Rate;

std::string describe(const Trial& trial) {
  const sim::Plan& plan = trial.plan;
  const sim::Model& model = plan.model;
  std::string text = fmt::format(
      "{} {}: tp{} dp{} pp{} x{} transfer {:.2f} uneven {:.2f}{}{}{}\n", kShapes[static_cast<std::size_t>(plan.shape)],
      plan.seed, plan.tensor, plan.data, plan.pipeline, plan.gpus_per_host, model.transfer, model.uneven,
      model.gpu_spread > 0 ? " spread" : "", model.chores ? " chores" : "", model.reads_loss ? " loss" : "");
  for (std::size_t i = 0; i < plan.faults.size(); ++i) {
    const sim::Fault& fault = plan.faults[i];
    const auto& [truth, priced, named] = trial.scores[i];
    const char* type = fault.type == sim::FaultType::kSlowGpu       ? "GPU"
                       : fault.type == sim::FaultType::kLoaderStall ? "loader"
                       : fault.type == sim::FaultType::kSlowNetwork ? "network"
                                                                    : "clock";
    text +=
        fmt::format("  {} {:.3g} on rank {} from step {} every {}: costs {:.3f}, {}\n", type, fault.size,
                    fault.ranks.front(), fault.first_step, fault.every, truth,
                    named ? fmt::format("priced {:.3f} ({:.3f} to {:.3f})", priced.likely, priced.lower, priced.upper)
                          : "not named");
  }
  for (const std::string& finding : trial.false_findings) text += "  false: " + finding + "\n";
  return text;
}

// Prints the shape's row, and returns its misses.
std::string score_shape(sim::Shape shape, std::uint64_t first_seed, std::size_t jobs, Mode mode) {
  constexpr double kClose = 0.02;
  constexpr double kRounding = 0.005;
  std::vector<Trial> trials(jobs);
  // Each job keeps to one thread, which must not be this one.
  std::async(std::launch::async, [&] {
    parallel_for(jobs, [&](std::size_t i) {
      keep_to_this_thread();
      trials[i] = run_trial(shape, first_seed + i, mode);
    });
  }).get();
  Rate right;
  Rate clocks;
  Rate alarms;
  Rate close;
  Rate bounded;
  std::string misses;
  for (const Trial& trial : trials) {
    bool sound = trial.false_findings.empty();
    if (trial.plan.faults.empty()) alarms.add(!sound);
    for (std::size_t i = 0; i < trial.scores.size(); ++i) {
      const auto& [truth, priced, named] = trial.scores[i];
      if (!trial.scores[i].counts(trial.plan.faults[i])) continue;
      const bool clock = trial.plan.faults[i].type == sim::FaultType::kClockOffset;
      sound = (clock ? clocks : right).add(named && trial.false_findings.empty()) && sound;
      if (clock) continue;
      sound = close.add(std::abs(priced.likely - truth) <= kClose) && sound;
      bounded.add(truth >= priced.lower - kRounding && truth <= priced.upper + kRounding);
    }
    if (!sound) misses += describe(trial);
  }
  fmt::print("| {} | {} | {} of {} | {} of {} | {} | {} |\n", kShapes[static_cast<std::size_t>(shape)], right.text(),
             clocks.hits, clocks.tries, alarms.hits, alarms.tries, close.text(), bounded.text());
  std::fflush(stdout);
  return misses;
}

}  // namespace
}  // namespace nccl_skew

int main(int argc, char** argv) {
  using namespace nccl_skew;
  int seed = 0;
  int jobs = 1;
  Mode mode;
  bool list = false;
  std::string only;
  std::string folder;
  const std::vector<cli::Option> options{{.names = "SEED", .value = &seed, .help = "The first", .required = true},
                                         {"JOBS", &jobs, "Of each shape"},
                                         {"--live", &mode.live},
                                         {"--window", &mode.window, "The live one, in seconds"},
                                         {"--sockets", &mode.sockets},
                                         {"--healthy", &mode.healthy},
                                         {"--misses", &list},
                                         {"--shape", &only},
                                         {"--write", &folder, "Write the traces of that one job of --shape here"}};
  const auto run = [&] {
    if (!folder.empty()) {
      sim::simulate(draw(shape_named(only), seed, mode), folder);
      return cli::kDone;
    }
    fmt::print(
        "| Shape | Right cause and culprit, and no innocent named | Wrong clocks, likewise | "
        "Healthy jobs with a finding | `lost_share` within 0.02 | Truth within its bounds, ±0.005 "
        "|\n|---|---|---|---|---|---|\n");
    std::string misses;
    for (const std::string_view name : std::span(kShapes).subspan(1)) {
      if (only.empty() || shape_named(only) == shape_named(name))
        misses += score_shape(shape_named(name), seed, jobs, mode);
    }
    if (list) fmt::print("{}", misses);
    return cli::kDone;
  };
  return cli::run_program({"bench-overlap", "Scores simulated jobs of each shape, as Markdown", options, run}, argc,
                          argv);
}
