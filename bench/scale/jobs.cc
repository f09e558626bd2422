#include "scale/jobs.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <fstream>

#include "scale/child.h"
#include "sim/simulate.h"

namespace scale {
namespace {

namespace fs = std::filesystem;

constexpr int kGpusPerHost = 8;
constexpr int kCollectivesPerStep = 10;  // eight in the tensor group, one in the data group and one of all ranks

fs::path done_mark(const fs::path& folder) {
  return (folder.has_filename() ? folder : folder.parent_path()).string() + ".done";
}

}  // namespace

std::string Shape::name() const { return fmt::format("{}x{}{}", ranks, collectives, network ? "" : "-nonet"); }

sim::Plan Shape::plan() const {
  if (ranks != kGpusPerHost && (ranks < 4 * kGpusPerHost || ranks % kGpusPerHost != 0))
    throw std::invalid_argument(fmt::format("{} ranks are not one, or four or more, whole hosts of 8", ranks));
  if (collectives < kCollectivesPerStep || collectives % kCollectivesPerStep != 0)
    throw std::invalid_argument(fmt::format("{} collectives are not whole steps of 10", collectives));
  sim::Plan plan{.tensor = kGpusPerHost,
                 .data = ranks / kGpusPerHost,
                 .gpus_per_host = kGpusPerHost,
                 .steps = collectives / kCollectivesPerStep,
                 .piece = 2 * sim::kMs,
                 .tree = true,
                 .nccl_version = 23102,
                 .network_events = network,
                 .stamped_channels = 16};
  plan.faults = {{sim::FaultType::kLateGpu, 500 * sim::kUs, {ranks / 3}}};
  if (plan.hosts() > 1)
    plan.faults.push_back({sim::FaultType::kClockOffset, 5 * sim::kMs, plan.ranks_on(2 * plan.hosts() / 3)});
  return plan;
}

void make_job(const Shape& shape, const fs::path& folder) {
  const sim::Plan plan = shape.plan();
  if (fs::exists(folder) && !fs::is_empty(folder))
    throw std::invalid_argument(fmt::format("{} is not empty", folder.string()));
  fs::remove(done_mark(folder));
  sim::simulate_large(plan, folder);
  if (!std::ofstream(done_mark(folder))) throw std::runtime_error("cannot write " + done_mark(folder).string());
}

fs::path kept_job(const Shape& shape, const fs::path& cache) {
  shape.plan();
  fs::path folder = cache / shape.name();
  if (fs::exists(done_mark(folder)) && fs::exists(folder)) return folder;
  fmt::print(stderr, "simulating {}\n", folder.string());
  fs::remove_all(folder);
  // Not in this process, whose memory would count towards the peak of every later child.
  std::vector<std::string> command{
      fs::read_symlink("/proc/self/exe"), "make", folder, "--ranks", std::to_string(shape.ranks), "--collectives",
      std::to_string(shape.collectives)};
  if (!shape.network) command.emplace_back("--no-network");
  run_child(command);
  return folder;
}

bool found_planted_faults(const Shape& shape, const std::string& report) {
  using Blame = std::pair<std::string, std::vector<int>>;
  simdjson::dom::parser parser;
  const simdjson::dom::element root = parser.parse(report);
  std::vector<Blame> found;
  for (const simdjson::dom::element finding : root["findings"]) {
    Blame& blame = found.emplace_back(std::string_view(finding["cause"]), std::vector<int>{});
    for (const simdjson::dom::element rank : finding["ranks"])
      blame.second.push_back(static_cast<int>(std::int64_t(rank)));
  }
  std::ranges::sort(found);
  const sim::Plan plan = shape.plan();
  const std::int64_t collectives = std::int64_t{plan.steps} * (8 * plan.data + (plan.data > 1 ? plan.tensor : 0) + 1);
  std::vector<Blame> planted{{"arrival_jitter", plan.faults[0].ranks}};
  if (plan.hosts() > 1) planted.emplace_back("clock_error", plan.faults[1].ranks);
  return found == planted && std::int64_t(root["job"]["ranks"]) == shape.ranks &&
         std::int64_t(root["job"]["collectives"]) == collectives;
}

}  // namespace scale
