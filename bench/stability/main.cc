// How the cost of `nccl-skew clock` grows with a ptp4l log of 16 samples a second. CPU time, the best of three.
#include <fmt/core.h>

#include <random>

#include "timesync/assess/assess.h"
#include "timesync/logs/log_file.h"
#include "timesync/stability/stability.h"

namespace {

using namespace nccl_skew;
using namespace nccl_skew::timesync;

constexpr int kRate = 16;

double cpu_seconds(const auto& work) {
  double best = kInfinity;
  for (int round = 0; round < 3; ++round) {
    const Nanos before = thread_cpu();
    work();
    best = std::min(best, as_real(thread_cpu() - before) / kSecond);
  }
  return best;
}

}  // namespace

int main() {
  fmt::print("{:>6} {:>9} {:>5} {:>16} {:>14} {:>17}\n", "hours", "samples", "taus", "statistics, ms", "ns a sample",
             "whole command, ms");
  for (const double hours : {1.5, 6.0, 24.0}) {
    std::mt19937 random(1);
    std::normal_distribution<double> noise(0, 10);
    Runs runs(1);
    std::string log;
    for (int i = 0; i < hours * 3600 * kRate; ++i) {
      runs[0].push_back(std::round((i > 0 ? 0.9 * runs[0].back() : 0) + noise(random)));
      log += fmt::format("ptp4l[{:.3f}]: master offset {:10} s2 freq   -3120 path delay       612\n",
                         100 + as_real(i) / kRate, to_nanos(runs[0].back()));
    }
    std::size_t taus = 0;
    const double statistics = cpu_seconds([&] { taus = stability_of(runs, kSecond / kRate).size(); });
    std::size_t whole_taus = 0;
    const double whole = cpu_seconds([&] {
      LogCollector logs;
      logs.begin_file("day.log", system_now());
      LineSplitter(logs).add(log);
      logs.end_file();
      whole_taus = assess(std::move(logs).finish(), {}).clocks.at(0).stability.size();
    });
    if (whole_taus != taus) return 1;
    fmt::print("{:>6} {:>9} {:>5} {:>16.1f} {:>14.0f} {:>17.0f}\n", hours, runs[0].size(), taus, statistics * 1e3,
               statistics * 1e9 / as_real(runs[0].size()), whole * 1e3);
  }
}
