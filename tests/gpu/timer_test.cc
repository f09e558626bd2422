// What only a device can show about the probe. Run it on GPUs that are otherwise idle.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

#include "cuda/probe.h"

namespace nccl_skew::cuda {
namespace {

class Device : public testing::Test {
 protected:
  void SetUp() override {
    std::string why_none;
    gpus_ = open_idle_gpus(why_none);
    if (gpus_.empty()) GTEST_SKIP() << why_none;
  }

  static std::vector<trace::TimerSample> brackets(Probe& probe, int launches, useconds_t apart) {
    std::vector<trace::TimerSample> all;
    for (; launches > 0; --launches, usleep(apart)) {
      for (const trace::TimerSample& sample : probe.run(Probe::kWhileIdle)) all.push_back(sample);
    }
    EXPECT_EQ(probe.problem(), "");
    return all;
  }

  std::vector<IdleGpu> gpus_;
};

TEST_F(Device, TheKernelLoadsAndAnswersAndTheTickIsNoLongerThanWeAssume) {
  constexpr Nanos kSlowestReading = 100;  // a tick cannot be measured finer than the loop that reads it
  for (const IdleGpu& one : gpus_) {
    const auto samples = brackets(*one.probe, 10, 1000);
    ASSERT_FALSE(samples.empty()) << one.gpu.uuid;
    const auto width = [](const trace::TimerSample& s) { return s.after - s.before; };
    const Nanos tick = std::ranges::min(samples, {}, &trace::TimerSample::tick_ns).tick_ns;
    std::printf("%s: narrowest bracket %ld ns, tick %ld ns\n", one.gpu.uuid.c_str(),
                width(std::ranges::min(samples, {}, width)), tick);
    EXPECT_GT(tick, 0);
    EXPECT_LE(tick, one.gpu.tick_ns + kSlowestReading);
  }
}

// A stamp from outside its bracket, or a timer that drifts further than the model allows, would contradict another.
TEST_F(Device, EveryTwoBracketsAgreeWithinTheAssumedDrift) {
  for (const IdleGpu& one : gpus_) {
    const auto samples = brackets(*one.probe, 50, 4000);
    ASSERT_GE(samples.size(), 25U);
    for (auto first = samples.begin(); first != samples.end(); ++first) {
      for (auto second = first + 1; second != samples.end(); ++second) {
        const Nanos slack = (second->after - first->before) / 5000 + std::max(first->tick_ns, second->tick_ns);
        ASSERT_GE(second->stamp - first->stamp, second->before - first->after - slack);
        ASSERT_LE(second->stamp - first->stamp, second->after - first->before + slack);
      }
    }
  }
}

TEST_F(Device, AProbeThatGaveUpDoesNotSpoilTheNext) {
  Probe& probe = *gpus_.front().probe;
  for (int attempt = 0; attempt < 20; ++attempt) probe.run({0, 0});
  EXPECT_FALSE(brackets(probe, 10, 10'000).empty());
}

}  // namespace
}  // namespace nccl_skew::cuda
