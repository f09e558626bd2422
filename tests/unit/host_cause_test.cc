#include "diagnose/late_rank/host_cause.h"

#include <gtest/gtest.h>

#include <random>

namespace nccl_skew {

namespace {

// Percentages of the lateness.
HostCause cause_of(Nanos queued, Nanos throttled, Nanos io, Nanos gc, Nanos loader, Total watched = 100) {
  const StallSums sums{.launches = 1,
                       .late = 100,
                       .watched = watched,
                       .extra = {{queued, throttled, io}, {{"gc", gc}, {"data_loader", loader}}}};
  return explain_late_launches(sums, "node1").cause;
}

TEST(HostCauses, TheRootGoesBeforeWhatItLengthens) {
  EXPECT_EQ(cause_of(90, 0, 0, 95, 0), HostCause::kCpuContention);
  EXPECT_EQ(cause_of(90, 200, 0, 0, 95), HostCause::kCpuThrottled);
  EXPECT_EQ(cause_of(50, 0, 0, 95, 0), HostCause::kGc);
  EXPECT_EQ(cause_of(0, 0, 90, 0, 95), HostCause::kDataLoader);
  EXPECT_EQ(cause_of(5, 500, 0, 0, 0), HostCause::kOwnCode);
}

TEST(HostCauses, AMixtureOrAnUnwatchedHostIsUnknown) {
  EXPECT_EQ(cause_of(35, 0, 35, 0, 0), HostCause::kUnknown);
  EXPECT_EQ(cause_of(0, 0, 0, 0, 0, 50), HostCause::kUnknown);
  EXPECT_EQ(cause_of(0, 0, 0, 90, 0, 0), HostCause::kGc);
}

TEST(Timelines, PhasesAndWaitsAddUpHoweverTimeIsCut) {
  std::mt19937 random(1);
  Timeline timeline;
  Nanos io = 0;
  RawTime now{kSecond};
  for (int i = 0; i < 500; ++i) {
    const RawTime next = now + 1 + static_cast<Nanos>(random() % (20 * kMillisecond));
    timeline.take(trace::Mark{now, i, std::to_string(random() % 5)});
    timeline.take(trace::ThreadActivity{{{.begin = now, .end = next, .io_ns = (next - now) / 2}}});
    io += (next - now) / 2;
    now = next;
  }
  HostTime sum;
  for (RawTime from{kSecond}, to; from < now; from = to) {
    to = std::min(from + static_cast<Nanos>(random() % (50 * kMillisecond)), now);
    sum.add(timeline.during(from, to));
    timeline.forget_before(to);
  }
  Nanos marked = 0;
  for (const auto& [name, time] : sum.phases) marked += time;
  EXPECT_EQ(marked, now.ns - kSecond);
  EXPECT_NEAR(as_real(sum.parts[HostTime::kIo]), as_real(io), 1000);
}

}  // namespace

}  // namespace nccl_skew
