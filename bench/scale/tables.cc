#include "scale/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <regex>

#include "nccl_skew/file.h"
#include "scale/child.h"
#include "text/format.h"
#include "util/lists.h"

namespace scale {
namespace {

constexpr double kMiB = 1 << 20;

struct Case {
  Shape shape;
  std::vector<std::string> launcher;
  std::vector<std::string> options;
  double trace_bytes = 0;
  bool right = true;  // in every run
  bool same = true;   // every report is the first case's first
  Run run;
};

// Repeats are taken in turns, so that a change in the machine's load reaches all cases alike.
void measure(const Setup& setup, std::vector<Case>& cases) {
  for (const Case& one : cases) kept_job(one.shape, setup.cache);
  std::vector<std::vector<Run>> runs(cases.size());
  std::string first;
  for (int repeat = 0; repeat < setup.repeats; ++repeat) {
    for (std::size_t i = 0; i < cases.size(); ++i) {
      Case& one = cases[i];
      const std::filesystem::path folder = kept_job(one.shape, setup.cache);
      std::vector<std::string> command = one.launcher;
      command.insert(command.end(), {setup.tool, "report", folder, "--format", "json"});
      nccl_skew::append(command, one.options);
      one.trace_bytes = evict(folder);
      Run& run = runs[i].emplace_back(run_child(command));
      const std::string report = std::move(run.out);
      if (first.empty()) first = report;
      one.right = one.right && found_planted_faults(one.shape, report);
      one.same = one.same && report == first;
    }
  }
  for (std::size_t i = 0; i < cases.size(); ++i) {
    std::ranges::sort(runs[i], {}, &Run::seconds);
    cases[i].run = runs[i][runs[i].size() / 2];
  }
}

const char* yes_or_no(bool yes) { return yes ? "yes" : "NO"; }
double millions_a_second(const Case& one) { return one.shape.rank_collectives() / one.run.seconds / 1e6; }

struct Figure {
  std::string name;
  double value;
  double limit = 0;  // none
  bool at_least = false;
};

bool print_figures(const std::vector<Figure>& figures) {
  bool all_met = true;
  fmt::print("\n| Figure | Measured | Target | Met |\n|---|--:|---|---|\n");
  for (const auto& [name, value, limit, at_least] : figures) {
    const bool met = limit == 0 || (at_least ? value >= limit : value <= limit);
    fmt::print("| {} | {:.2f} | {} |\n", name, value,
               limit == 0 ? "|" : fmt::format("at {} {} | {}", at_least ? "least" : "most", limit, yes_or_no(met)));
    all_met = all_met && met;
  }
  return all_met;
}

struct Share {
  double sent_bytes = 0;
  double peak_bytes = 0;
  double cpu_seconds = 0;
};

// From the lines that NCCL_SKEW_MPI_STATS asks for. A process that is alone uses no MPI, and prints none.
std::vector<Share> shares_of(const Run& run, std::size_t processes) {
  if (processes == 1) return {{0, run.peak_bytes, run.cpu_seconds}};
  std::vector<Share> shares(processes);
  const std::regex pattern(R"(process (\d+) of .* (\d+) bytes sent, (\d+) bytes of peak memory, ([\d.]+) s of CPU)");
  for (const std::string& line : nccl_skew::split(run.errors, '\n')) {
    if (std::smatch found; std::regex_search(line, found, pattern))
      shares.at(std::stoul(found[1])) = {std::stod(found[2]), std::stod(found[3]), std::stod(found[4])};
  }
  if (nccl_skew::contains(shares, 0, &Share::peak_bytes))
    throw std::runtime_error("not every process gave its statistics\n" + run.errors);
  return shares;
}

}  // namespace

bool print_one_machine(const Setup& setup) {
  const Shape& shape = setup.shape;
  const Shape tenth{(shape.ranks + 79) / 80 * 8, shape.collectives, shape.network};
  const Shape one_host{8, 100 * shape.collectives, shape.network};
  std::vector<Case> cases{{shape},
                          {tenth},
                          {{tenth.ranks, 10 * shape.collectives, shape.network}},
                          {.shape = tenth, .options = {"--threads", "1"}},
                          {one_host},
                          {.shape = one_host, .options = {"--threads", "1"}}};
  if (shape.network) cases.push_back({{shape.ranks, shape.collectives, false}});
  measure(setup, cases);

  fmt::print(
      "| Ranks | Collectives | Network events | Threads | Traces, MiB | From disk, MiB | Time, s | CPU, s | "
      "Peak memory, MiB | Million rank-collectives/s | Its faults, no other |\n"
      "|--:|--:|---|---|--:|--:|--:|--:|--:|--:|---|\n");
  for (const Case& one : cases) {
    fmt::print("| {} | {} | {} | {} | {:.0f} | {:.0f} | {:.1f} | {:.1f} | {:.0f} | {:.2f} | {} |\n", one.shape.ranks,
               one.shape.collectives, one.shape.network ? "yes" : "no", one.options.empty() ? "all" : "1",
               one.trace_bytes / kMiB, one.run.disk_bytes / kMiB, one.run.seconds, one.run.cpu_seconds,
               one.run.peak_bytes / kMiB, millions_a_second(one), yes_or_no(one.right));
  }
  const Run& large = cases[0].run;
  const Run& small = cases[1].run;
  const Run& lengthy = cases[2].run;
  std::vector<Figure> figures{
      {fmt::format("Million rank-collectives a second at {} ranks", shape.ranks), millions_a_second(cases[0]), 2, true},
      {fmt::format("Peak memory at {} ranks, GiB", shape.ranks), large.peak_bytes / kMiB / 1024, 2},
      {fmt::format("Time, {} ranks against {}", shape.ranks, tenth.ranks), large.seconds / small.seconds, 11},
      {"Time, ten times the run", lengthy.seconds / small.seconds, 11},
      {"Memory, ten times the run", lengthy.peak_bytes / small.peak_bytes, 1.5},
      {"Time, one thread against all", cases[3].run.seconds / small.seconds},
      {"The same, on one host", cases[5].run.seconds / cases[4].run.seconds, 1.5, true}};
  if (shape.network) {
    figures.insert(figures.begin() + 1, {"The same, without network events", millions_a_second(cases.back()), 2, true});
    figures.push_back({"Time, with network events against without", large.seconds / cases.back().run.seconds});
  }
  return print_figures(figures) && std::ranges::all_of(cases, [](const Case& one) { return one.right; });
}

bool print_processes(const Setup& setup) {
  // Open MPI's. Unbound, every count of processes has the same cores. Other launchers ignore these.
  for (const auto& [name, value] : {std::pair{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                                    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                                    {"OMPI_MCA_pml", "ob1"},
                                    {"OMPI_MCA_btl", "self,vader"},
                                    {"OMPI_MCA_oob_tcp_if_include", "lo"},
                                    {"NCCL_SKEW_MPI_STATS", "1"}})
    setenv(name, value, 0);
  std::vector<Case> cases;
  for (const char* count : {"1", "2", "4"}) cases.push_back({setup.shape, {"mpirun", "-n", count}});
  measure(setup, cases);

  fmt::print(
      "| Processes | Time, s | CPU of each, s | Peak memory of each, MiB | Sent by each, MiB | "
      "Bytes sent per rank-collective | Same JSON | Both faults, no other |\n|--:|--:|---|---|---|--:|---|---|\n");
  bool met = true;
  double largest_before = 0;
  for (const Case& one : cases) {
    const std::vector<Share> shares = shares_of(one.run, std::stoul(one.launcher.back()));
    const auto each = [&](double Share::*field, double unit, int decimals) {
      return nccl_skew::list_some(shares, shares.size(), ", ", "", [&](const Share& share) {
        return fmt::format("{:.{}f}", share.*field / unit, decimals);
      });
    };
    double sent = 0;
    double largest = 0;
    for (const Share& share : shares) {
      sent += share.sent_bytes;
      largest = std::max(largest, share.peak_bytes);
    }
    fmt::print("| {} | {:.1f} | {} | {} | {} | {:.1f} | {} | {} |\n", shares.size(), one.run.seconds,
               each(&Share::cpu_seconds, 1, 1), each(&Share::peak_bytes, kMiB, 0), each(&Share::sent_bytes, kMiB, 0),
               sent / one.shape.rank_collectives(), yes_or_no(one.same), yes_or_no(one.right));
    met = met && one.same && one.right && (largest_before == 0 || largest < largest_before);
    largest_before = largest;
  }
  return met;
}

}  // namespace scale
