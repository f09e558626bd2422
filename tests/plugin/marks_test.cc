#include "nccl_skew/marks.h"

#include <thread>

#include "plugin/fake_nccl.h"

namespace nccl_skew::fake {

namespace {

using trace::Mark;

TEST(Marks, NestAndReachTheTraceOnceThereIsACommunicator) {
  const Outcome outcome = in_a_process([] {
    nccl_skew_step(3);
    Nccl nccl(5);
    nccl_skew_step(4);
    void* context = nccl.init();
    nccl_skew_step(5);
    nccl_skew_phase_begin("checkpoint");
    nccl_skew_phase_begin(std::string(100, 'x').c_str());
    nccl_skew_phase_begin("gc");
    nccl_skew_phase_end(std::string(100, 'x').c_str());
    nccl_skew_phase_end("never begun");
    nccl_skew_phase_end(nullptr);
    nccl_skew_phase_end("gc");
    nccl_skew_phase_end("checkpoint");
    nccl.finalize(context);
    await_closed();
  });
  std::vector<std::string> phases;
  for (const Mark& mark : outcome.all<Mark>()) {
    EXPECT_EQ(mark.step, 5);
    phases.push_back(mark.phase);
  }
  EXPECT_EQ(phases, (std::vector<std::string>{"", "checkpoint", std::string(64, 'x'), "gc", "gc", "checkpoint", ""}));
}

TEST(Marks, AFloodIsCutShortAndCrowdsNothingOut) {
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init();
    const auto flood = [] {
      for (int i = 0; i < 20'000; ++i) nccl_skew_phase_begin("never ended");
    };
    std::thread other(flood);
    flood();
    other.join();
    nccl.finalize(context);
    flood();
    await_closed();
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  const std::vector<Mark> marks = outcome.all<Mark>();
  ASSERT_GT(std::ranges::count(marks, true, &Mark::cut), 0);
  EXPECT_LE(std::ssize(marks), 200 * ((marks.back().at - marks.front().at) / (100 * kMillisecond) + 1));
  EXPECT_EQ(outcome.all<trace::Heartbeat>().back().dropped_events, 0U);
}

}  // namespace

}  // namespace nccl_skew::fake
