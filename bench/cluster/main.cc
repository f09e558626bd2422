// bench-cluster SEED [HOSTS JOBS [HISTORY]]   plays a cluster's month, scores `health` on the way, and times it.
// A HISTORY that is there already is scored as it is.
#include <fmt/core.h>

#include "scale/child.h"
#include "scenarios/month_score.h"

namespace nccl_skew {
namespace {

void print_parts(const sim::Month& month, const scenario::MonthScore& score) {
  fmt::print("| Bad part | Fault | Jobs affected | Named after |\n|---|---|---|---|\n");
  for (std::size_t i = 0; const sim::BadPart& part : month.parts) {
    const double size = part.fault.size;
    const std::size_t after = score.named_after[i++];
    fmt::print("| node{}{} | {} | {} | {} |\n", part.host, part.gpu < 0 ? "" : fmt::format(", GPU {}", part.gpu),
               part.gpu >= 0 ? fmt::format("{:.0f}% slow", 100 * size)
               : part.fault.type == sim::FaultType::kSlowNetwork
                   ? fmt::format("messages {:.1f} times as long", 1 + size)
               : part.fault.type == sim::FaultType::kLoaderStall ? fmt::format("stalls of {:.0f} ms", size / sim::kMs)
                                                                 : fmt::format("clock {:.0f} ms off", size / sim::kMs),
               part.affected.size(), after > 0 ? std::to_string(after) : "never");
  }
  fmt::print("\nGood hosts ever advised to be drained: {}\n", score.wrongly_drained.size());
  for (const std::string& host : score.wrongly_drained) fmt::print("  {}\n", host);
  fmt::print("Good hosts excluded for a while, without that advice: {}\n", score.wrongly_excluded.size());
  fmt::print("Hosts said to be getting worse at the end: {}\n",
             std::ranges::count_if(score.last.hosts, [](const health::HostHealth& host) {
               return !host.evidence.record.worsening.empty();
             }));
  for (const health::CodeFault& fault : score.last.code_faults) fmt::print("{}\n", describe(fault));
}

void print_times(const sim::Month& month, const std::string& history) {
  const std::string tool = scale::tool_path();
  const auto best = [](const std::vector<std::string>& command) {
    double seconds = scale::run_child(command).seconds;
    for (int again = 0; again < 4; ++again) seconds = std::min(seconds, scale::run_child(command).seconds);
    return seconds;
  };
  const std::vector<std::string> health{tool, "health", "--history", history};
  const double first = scale::run_child(health).seconds;
  const double later = best(health);
  fmt::print("\nhealth takes {:.3f} s, and {:.3f} s the first time after a new job. The history has {:.0f} MB.\n",
             later, first, static_cast<double>(std::filesystem::file_size(history)) / 1e6);
  sim::Plan plan = *std::ranges::max_element(month.jobs, {}, &sim::Plan::ranks);
  for (const int steps : {plan.steps, 1000}) {
    plan.steps = steps;
    const sim::Scratch traces;
    sim::simulate(plan, traces.path());
    const double report = best({tool, "report", traces.path()});
    fmt::print(
        "report on {} ranks and {} steps takes {:.3f} s: health takes {:.3f} of that, and {:.3f} the first time.\n",
        plan.ranks(), steps, report, later / report, first / report);
  }
}

void run(const std::vector<std::string>& words) {
  sim::Cluster cluster{.seed = std::stoull(words.at(0))};
  if (words.size() > 1)
    std::tie(cluster.hosts, cluster.jobs) = std::pair(std::stoi(words.at(1)), std::stoi(words.at(2)));

  const sim::Month month = sim::draw_month(cluster);

  const sim::Scratch scratch;
  const std::string path = words.size() > 3 ? words[3] : history::path_in(scratch.path());
  history::Store store(path);
  if (!store.has_jobs()) {
    for (const history::JobRecord& record : scenario::record_month(month)) store.add(record, {}, {});
  }
  const std::vector<history::JobRecord> records = store.jobs({}, true);
  if (records.size() != month.jobs.size()) throw std::invalid_argument(path + " is of another month");
  print_parts(month, scenario::score_month(month, records));
  std::fflush(stdout);
  print_times(month, path);
}

}  // namespace
}  // namespace nccl_skew

int main(int argc, char** argv) {
  try {
    nccl_skew::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\nusage: bench-cluster SEED [HOSTS JOBS [HISTORY]]\n", error.what());
    return 2;
  }
}
