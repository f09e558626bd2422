// bench-live-findings [JOBS] sets live analysis beside the report on the same simulated traces. The jobs are those of
// bench-accuracy with up to 32 ranks, slowed down ten times, faults included, and run for 50 s.
#include <cstdio>

#include "accuracy/draw.h"
#include "collect/playback.h"
#include "outputs/words/words.h"
#include "sources/sources.h"

namespace {

using namespace nccl_skew;

constexpr double kSlowdown = 10;
constexpr double kLength = 50 * sim::kSec;

sim::Plan slowed(sim::Plan plan) {
  plan.piece *= kSlowdown;
  sim::Plan brief = plan;
  brief.idle_gap = 0;
  for (sim::Fault& fault : brief.faults) fault.size *= fault.type == sim::FaultType::kClockOnUtc ? 1 : kSlowdown;
  const double stretch = kLength / sim::run(brief).step_starts.back();
  plan.faults = brief.faults;
  plan.steps = std::max(static_cast<int>(plan.steps * stretch), 1);
  for (sim::Fault& fault : plan.faults) fault.first_step = static_cast<int>(fault.first_step * stretch);
  return plan;
}

// A culprit may be named under several kinds as evidence grows, so "cause:kind:culprit" is compared without its kind.
std::string without_kind(const std::string& id) {
  const std::size_t culprit = id.find(':', id.find(':') + 1);
  return id.substr(0, id.find(':')) + (culprit == std::string::npos ? "" : id.substr(culprit));
}

struct Tally {
  int healthy = 0;
  int false_alarms = 0;
  int reported = 0;
  int extra = 0;
  std::vector<double> delays;
};

void compare(const sim::Plan& plan, Tally& tally) {
  const sim::Scratch scratch;
  sim::simulate(plan, scratch.path());
  const Report report = analyse(*open_job({scratch.path()}, "").source, {});
  live::Playback playback;
  playback.add_traces(scratch.path());
  playback.play();

  std::map<std::string, std::pair<Nanos, std::string>> begun;
  for (const auto& [time, line] : playback.lines()) {
    if (const std::size_t at = line.find("BEGIN "); at != std::string::npos)
      begun.try_emplace(without_kind(line.substr(at + 6, line.find(' ', at + 6) - at - 6)), time, line);
  }
  for (const Finding& finding : report.findings) {
    ++tally.reported;
    const auto live = begun.extract(without_kind(finding_id(report.job, finding)));
    if (live) tally.delays.push_back(as_real(live.mapped().first - finding.begin) / 1e9);
    if (!live) std::printf("only in the report on sim%zu: %.140s\n", plan.seed, finding.summary.c_str());
  }
  for (const auto& [id, line] : begun)
    std::printf("only live, at %.1f s, %zu faults: %.170s\n", as_real(line.first) / 1e9, plan.faults.size(),
                line.second.c_str());
  tally.healthy += plan.faults.empty() ? 1 : 0;
  tally.false_alarms += plan.faults.empty() && !begun.empty() ? 1 : 0;
  tally.extra += static_cast<int>(begun.size());
}

}  // namespace

int main(int argc, char** argv) {
  const long jobs = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 100;
  Tally tally;
  for (long done = 0, seed = 1; done < jobs; ++seed) {
    const sim::Plan plan = bench::draw_job(static_cast<std::uint64_t>(seed));
    if (plan.ranks() > 32) continue;
    compare(slowed(plan), tally);
    ++done;
  }
  const auto prompt = std::ranges::count_if(tally.delays, [](double delay) { return delay < 3; });
  std::printf("\n%zu of the reports' %d findings also began live, %td of them within 3 s (median %.1f s)\n",
              tally.delays.size(), tally.reported, prompt, median(tally.delays));
  std::printf("%d began only live; %d of the %d healthy jobs had such a one\n", tally.extra, tally.false_alarms,
              tally.healthy);
}
