// bench-now   times nccl_skew_now() beside the one reading of a clock that it makes
#include <fmt/core.h>

#include "nccl_skew/now.h"
#include "sim/scratch.h"
#include "timesync/host/host.h"

namespace {

double nanoseconds_for(const auto& call) {
  constexpr int kCalls = 1'000'000;
  double best = 1e9;
  for (int round = 0; round < 9; ++round) {
    const nccl_skew::RawTime start = nccl_skew::raw_now();
    for (int i = 0; i < kCalls; ++i) {
      if (call() == 0) return -1;
    }
    best = std::min(best, static_cast<double>(nccl_skew::raw_now() - start) / kCalls);
  }
  return best;
}

}  // namespace

int main() try {
  using namespace nccl_skew;
  const sim::Scratch scratch;
  const std::string path = scratch.path() / "time";
  setenv("NCCL_SKEW_TIME_FILE", path.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  timesync::TimePage page(path);
  page.publish(timesync::Bound{raw_now(), system_now(), 1000, 2e-5, 1e-6});
  const double now = nanoseconds_for([] {
    nccl_skew_interval interval{};
    return nccl_skew_now(&interval) != 0 ? interval.latest - interval.earliest : 0;
  });
  const double clock = nanoseconds_for(nccl_skew_raw_clock);
  fmt::print("now() takes {:.1f} ns, which is {:.2f} times clock_gettime's {:.1f} ns\n", now, now / clock, clock);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
