// Times `--last 10m` on a run of ten minutes and on one a hundred times longer, and looks into a rotated run.

#include "analysis/analysis.h"
#include "sim/scratch.h"
#include "sim/simulate.h"
#include "sources/sources.h"
#include "text/format.h"

namespace {

using namespace nccl_skew;
namespace fs = std::filesystem;

constexpr Nanos kWindow = 600 * kSecond;
constexpr int kStepsInWindow = 500;

Report report_on(const fs::path& folder, std::optional<Nanos> last) {
  const OpenedJob opened = open_job({folder}, "", last);
  return analyse(*opened.source, {.stretches = opened.source->job().detail});
}

double megabytes(const fs::path& folder) {
  double bytes = 0;
  for (const auto& file : fs::directory_iterator(folder)) bytes += as_real(file.file_size());
  return bytes / 1e6;
}

}  // namespace

int main() {
  const sim::Scratch scratch;
  const sim::Plan plan{.data = 4, .steps = kStepsInWindow, .piece = 100 * sim::kMs};
  const std::array<const char*, 3> names{"alone", "long", "rotated"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    sim::Plan own = plan;
    own.steps *= i > 0 ? 100 : 1;
    own.max_size = i == 2 ? 8 << 20 : 0;
    sim::simulate(own, scratch.path() / names[i]);
  }

  std::array<std::vector<Nanos>, 3> times;
  std::array<std::uint64_t, 3> collectives{};
  for (int round = 0; round < 9; ++round) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Nanos start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
      collectives[i] = report_on(scratch.path() / names[i], kWindow).collectives;
      times[i].push_back(read_clock(CLOCK_PROCESS_CPUTIME_ID) - start);
    }
  }
  bool met = true;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const double ratio = as_real(median(times[i])) / as_real(median(times[0]));
    fmt::print("{:8} {:6.1f} MB  {} collectives read  {} of CPU  ratio {:.2f}\n", names[i],
               megabytes(scratch.path() / names[i]), collectives[i], format_duration(median(times[i])), ratio);
    met = met && ratio <= 2;
  }

  const Report rotated = report_on(scratch.path() / "rotated", {});
  if (rotated.history.empty()) return 1;
  const Period& first = rotated.history.front();
  fmt::print("rotated: detail for {} of {}; the first period is {} from {}, with {} operations\n",
             format_duration(rotated.covered()), format_duration(rotated.history.back().end),
             format_duration(first.end - first.begin), format_duration(first.begin), first.operations);
  return met && first.begin < kSecond && first.operations > 0 ? 0 : 1;
}
