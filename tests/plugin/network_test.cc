// Network steps: which are kept, how far a link has got, and transfers that run in another process.
#include <sys/mman.h>

#include <set>

#include "analysis/analysis.h"
#include "nccl_skew/sampling.h"
#include "parallel/threads.h"
#include "plugin/fake_nccl.h"
#include "sources/sources.h"

namespace nccl_skew::fake {
namespace {

using trace::StalledTransfer;
using Kept = std::set<std::tuple<std::uint64_t, int, std::uint32_t>>;  // operation, channel, step

Kept kept_steps(const Outcome& outcome) {
  Kept kept;
  for (const trace::Transfer& transfer : outcome.all<trace::Transfer>()) {
    for (const trace::Step& step : transfer.steps) kept.emplace(transfer.operation, transfer.channel, step.index);
  }
  return kept;
}

// One end of a link, at 128 steps to an operation, for as long as `go_on` says.
Outcome run_link(const char* level, int send, const std::function<bool(int)>& go_on) {
  return in_a_process([&] {
    setenv("NCCL_SKEW_LEVEL", level, 1);
    Nccl nccl(5);
    void* context = nccl.init(0xabc, send);
    for (int i = 0; go_on(i); ++i) {
      void* coll = nccl.enqueue(context, i, 1);
      for (std::uint8_t channel = 0; channel < 2 && (nccl.mask & abi::kProxyStep) != 0; ++channel)
        nccl.run_transfer(context, coll, {getpid(), channel, 1 - send, 64, 4096, send});
      nccl.run_channel(context, coll, 0, 10, 20);
    }
    nccl.finalize(context);
    await_closed();
  });
}

TEST(Levels, KernelKeepsNoStepAndAllKeepsEveryOne) {
  const auto go_on = [](int i) { return i < 200; };
  const Outcome kernel = run_link("kernel", 1, go_on);
  EXPECT_TRUE(kernel.finished().size() == 200 && kept_steps(kernel).empty());
  EXPECT_EQ(kept_steps(run_link("all", 1, go_on)).size(), 200U * 128);
}

TEST(Levels, TwoBusyEndsKeepTheSameStepsWithinTheLimit) {
  constexpr int kCount = 1200;
  const auto paced = [](int i) { return usleep(1000) == 0 && i < kCount; };
  const std::array ends{run_link("sampled", 1, paced), run_link("sampled", 0, paced)};
  for (const Outcome& end : ends) {
    const double seconds = as_real(end.finished().back().enqueued - end.finished().front().enqueued) / kSecond;
    EXPECT_LT(as_real(std::ssize(kept_steps(end))), (seconds + 0.5) * sampling::kStepsPerSecond);
  }
  // The ends thin out at their own pace, so in each transfer one keeps all that the other does. A transfer may also
  // have met the limit, or a change of pace, midway.
  const std::array kept{kept_steps(ends[0]), kept_steps(ends[1])};
  int thinned = 0;
  int nested = 0;
  for (std::uint64_t operation = 1; operation <= kCount; ++operation) {
    const auto of = [&](const Kept& all) {
      return Kept(all.lower_bound({operation, 0, 0}), all.lower_bound({operation, 1, 0}));
    };
    const Kept sent = of(kept[0]);
    const Kept received = of(kept[1]);
    if (sent.empty() || received.empty() || std::max(sent.size(), received.size()) == 64) continue;
    ++thinned;
    nested += std::ranges::includes(sent, received) || std::ranges::includes(received, sent) ? 1 : 0;
  }
  EXPECT_GT(thinned, 20);
  EXPECT_GE(nested, thinned * 9 / 10);
}

TEST(Progress, AStalledTransferTellsExactlyHowFarItGot) {
  constexpr int kDone = 70'000;  // beyond the steps that can be sampled
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init();
    void* coll = nccl.enqueue(context, 0, 1);
    nccl.start_channel(context, coll, 0, 10);
    void* receive = nccl.start(context, abi::kProxyOp, coll, {.proxy_op = {getpid(), 0, 2, kDone + 9, 4096, 0}});
    for (int step = 0; step < kDone; ++step) nccl.run_step(context, receive, step, false);
    for (int step = kDone; step < kDone + 3; ++step)
      nccl.state(nccl.start(context, abi::kProxyStep, receive, {.step = step}), abi::kRecvPosted, 0);
    // Other transfers go by, more than there are places for.
    for (int i = 0; i < 17'000; ++i) nccl.run_transfer(context, coll, {getpid(), 1, 3, 0, 4096, 1});
    await_trace([](const Outcome& so_far) { return !so_far.all<StalledTransfer>().empty(); });
    nccl.stop(receive);
    nccl.finalize(context);
    await_closed();
  });
  const auto stalled = outcome.all<StalledTransfer>();
  ASSERT_EQ(stalled.size(), 2U) << outcome.log;
  EXPECT_TRUE(stalled[0].operation == 1 && stalled[0].peer == 2 && !stalled[0].send && !stalled[0].over);
  EXPECT_EQ(stalled[0].begun, kDone + 3U);
  EXPECT_EQ(stalled[0].ended, kDone + 0U);
  EXPECT_TRUE(stalled[1].over);
}

// Rank 0's send to rank 2 runs in rank 1's process, whose own first operation has the same serial.
TEST(Pxn, TheToolJoinsATransferToTheProcessThatOwnsIt) {
  struct Shared {
    void* operation;
    void* context;
    pid_t pid;
  };
  auto* owner =
      static_cast<Shared*>(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const sim::Scratch traces;
  const Nanos start = raw_now().ns;
  for (const int rank : {0, 1, 2}) {
    const Outcome outcome = in_a_process([&] {
      setenv("NCCL_SKEW_DIR", traces.path().c_str(), 1);
      setenv("NCCL_SKEW_HOST", rank < 2 ? "near" : "far", 1);
      Nccl nccl(5);
      void* context = nccl.init(0xabc, rank, 3);
      void* coll = nccl.enqueue(context, 0, 1);
      if (rank == 0) *owner = {coll, context, getpid()};
      if (rank == 1) nccl.run_transfer(owner->context, owner->operation, {owner->pid, 0, 2, 1, 4096, 1});
      if (rank == 2) nccl.run_transfer(context, coll, {getpid(), 0, 0, 1, 4096, 0});
      nccl.run_channel(context, coll, 0, start, start + 1000);
      nccl.finalize(context);
      await_closed();
    });
    ASSERT_EQ(outcome.status, 0) << outcome.log;
  }
  std::vector<Wire> wires;
  set_thread_count(1);  // a sanitizer cannot follow threads in the analysis, which is built without it
  analyse(*open_job({traces.path()}, "").source, {}, [&](const Segment& segment, const Alignment&) {
    wires.insert(wires.end(), segment.wires.begin(), segment.wires.end());
  });
  ASSERT_EQ(wires.size(), 1U);
  EXPECT_TRUE(wires[0].from == 0 && wires[0].to == 2 && wires[0].bytes == 4096);
}

}  // namespace
}  // namespace nccl_skew::fake
