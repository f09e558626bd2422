// docs/method/plugin-cost.md has the method.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "cli/options/command.h"
#include "nccl_skew/time.h"
#include "replay/measure.h"

namespace nccl_skew::bench {
namespace {

struct Arguments {
  std::vector<std::string> plugins;  // ours first
  int milliseconds = 2000;
  int rounds = 3;
  int collectives = 50'000'000;
  int communicators = 10'000;
  int rate = 200'000;
};

// Each figure's median over the rounds, for each plugin. Plugins alternate, so that a busy spell meets them all.
std::vector<Cost> compare(const Arguments& arguments, const Load& load) {
  std::vector<std::vector<Cost>> rounds(arguments.plugins.size());
  for (int round = 0; round < arguments.rounds; ++round) {
    for (std::size_t i = 0; i < rounds.size(); ++i)
      rounds[i].push_back(measure(arguments.plugins[i], load, arguments.milliseconds / 1000.0));
  }
  std::vector<Cost> medians;
  for (std::vector<Cost>& costs : rounds) {
    Cost& median = medians.emplace_back(costs.front());
    for (const auto figure : {&Cost::empty_ns, &Cost::above_empty_ns, &Cost::background_ns, &Cost::bytes, &Cost::steps,
                              &Cost::seconds, &Cost::peak_mib}) {
      std::ranges::sort(costs, {}, figure);
      median.*figure = costs[costs.size() / 2].*figure;
    }
    median.recorded = std::ranges::min(costs, {}, &Cost::recorded).recorded;
  }
  return medians;
}

std::vector<Cost> print_loads(const Arguments& arguments, const std::vector<Load>& loads) {
  fmt::print(
      "| Channels | Steps | GPUs | Rate | Plugin | Empty, ns | Above empty, ns | Background, ns | Bytes | MiB | "
      "Recorded |\n|---:|---:|---:|---:|---|---:|---:|---:|---:|---:|---:|\n");
  std::vector<Cost> costs;
  for (const Load& load : loads) {
    costs = compare(arguments, load);
    for (const Cost& cost : costs) {
      fmt::print("| {} | {} | {} | {} | {} | {:.0f} | {:.0f} | {:.0f} | {:.0f} | {:.1f} | {:.1f}% |\n",
                 load.shape.channels, 2 * load.shape.channels * load.shape.steps, load.gpus, load.rate,
                 cost.name.data(), cost.empty_ns, cost.above_empty_ns, cost.background_ns, cost.bytes, cost.peak_mib,
                 100 * cost.recorded);
    }
    std::fflush(stdout);
  }
  return costs;
}

void print_ratios(const Arguments& arguments, const Load& load) {
  const std::vector<Cost> costs = print_loads(arguments, {load});
  for (std::size_t i = 1; i < costs.size(); ++i) {
    fmt::print("\nAs a share of {}'s: {:.3f} in callbacks, {:.3f} in the background, {:.3f} on disk.\n",
               costs[i].name.data(), costs[0].above_empty_ns / costs[i].above_empty_ns,
               costs[0].background_ns / costs[i].background_ns, costs[0].bytes / costs[i].bytes);
  }
}

double clock_read_ns() {
  constexpr int kReads = 2'000'000;
  const Nanos before = thread_cpu();
  for (int i = 0; i < kReads; ++i) raw_now();
  return static_cast<double>(thread_cpu() - before) / kReads;
}

// Transfers are so long here that all but one callback in a hundred are a step's.
void print_steps(Arguments arguments) {
  arguments.plugins.resize(1);
  fmt::print(
      "| Level | Steps a second | Kept | Above empty, ns a callback | kB a second |\n|---|---:|---:|---:|---:|\n");
  for (const Load& load : {Load{{2, 1024}, 1, 1000, "sampled"}, Load{{2, 256}, 1, 250, "all"}}) {
    const Cost cost = compare(arguments, load).front();
    const int steps = 2 * load.shape.channels * load.shape.steps;
    fmt::print("| `{}` | {} | {:.1f}% | {:.1f} | {:.0f} |\n", load.level, steps * load.rate, 100 * cost.steps / steps,
               cost.above_empty_ns / cost.callbacks, cost.bytes * load.rate / 1000);
  }
  fmt::print("\nA clock read takes {:.1f} ns.\n", clock_read_ns());
}

}  // namespace
}  // namespace nccl_skew::bench

int main(int argc, char** argv) {
  using namespace nccl_skew;
  using namespace bench;
  Arguments asked;
  const std::vector<cli::Option> options{{"PLUGIN", &asked.plugins, "Others to measure beside nccl-skew's"},
                                         {"--milliseconds", &asked.milliseconds, "Of each measurement (default: 2000)"},
                                         {"--rounds", &asked.rounds, "Their median is shown (default: 3)"},
                                         {"--collectives", &asked.collectives, "For soak, as are the next two"},
                                         {"--communicators", &asked.communicators},
                                         {"--rate", &asked.rate}};
  const auto table = [&](const char* name, const char* help, const std::function<void()>& print) {
    return cli::Command{name, help, options, [&asked, print] {
                          for (std::string& plugin : asked.plugins) plugin = std::filesystem::absolute(plugin);
                          asked.plugins.emplace(asked.plugins.begin(), PROFILER_LIBRARY);
                          print();
                          return cli::kDone;
                        }};
  };
  const std::vector<Load> loads{{{2, 0}},           {{16, 0}},           {{32, 0}},           {{16, 0}, 4},
                                {{2, 12}, 1, 2000}, {{16, 12}, 1, 2000}, {{32, 12}, 1, 2000}, {{16, 12}, 4, 2000}};
  return cli::run_program({"bench-replay", "What profiler plugins cost, beside an empty one in the same run"}, argc,
                          argv,
                          {table("loads", "2 to 32 channels, with and without network events, and from several threads",
                                 [&] { print_loads(asked, loads); }),
                           table("target", "16 channels at 20,000 collectives a second, with ratios",
                                 [&] { print_ratios(asked, loads[1]); }),
                           table("network", "16 channels with 384 network steps, at 2,000 a second",
                                 [&] { print_ratios(asked, loads[5]); }),
                           table("steps", "A network step's callbacks, sampled and not", [&] { print_steps(asked); }),
                           table("soak", "Memory over a long run, and CPU when idle",
                                 [&] { soak(PROFILER_LIBRARY, asked.collectives, asked.communicators, asked.rate); })});
}
