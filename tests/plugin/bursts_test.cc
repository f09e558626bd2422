// Which calls the schedule stamps, and how the plugin switches NCCL's mask for them.
#include <random>
#include <span>

#include "bursts/schedule.h"
#include "plugin/fake_nccl.h"
#include "util/numbers.h"

namespace nccl_skew::fake {
namespace {

using plugin::Schedule;
using Choices = std::vector<Schedule::Choice>;

constexpr Nanos kCost = 8 * kMicrosecond;

// `gap` gives the time before each call.
Choices play(double budget, std::uint64_t calls, const std::function<Nanos(std::uint64_t)>& gap) {
  Schedule schedule(budget);
  Choices choices;
  RawTime now{kSecond};
  for (std::uint64_t call = 0; call < calls; ++call) {
    choices.push_back(schedule.choice());
    schedule.take({1, call, 4096, kCost, now = now + gap(call)});
  }
  return choices;
}

Nanos steady(std::uint64_t /*call*/) { return 50 * kMicrosecond; }

double stamped_share(const Choices& choices, std::size_t from, std::size_t to) {
  const auto part = std::span(choices).subspan(from, to - from);
  return as_real(std::ranges::count(part, true, &Schedule::Choice::stamped)) / as_real(part.size());
}

TEST(Schedule, AJobWithinItsBudgetIsStampedWhole) {
  const Choices choices = play(0.001, 20'000, [](std::uint64_t) { return 10 * kMillisecond; });
  EXPECT_TRUE(std::ranges::all_of(choices, [](const auto& choice) { return choice.stamped && choice.weight == 0; }));
}

TEST(Schedule, AtAnyRateALongRunKeepsToItsBudgetAndItsWeightsAddUp) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 8; ++trial) {
    const Nanos gap = (20 + static_cast<Nanos>(random() % 500)) * kMicrosecond;
    const double budget = 0.001 * (1 + as_real(random() % 5));
    const Choices choices = play(budget, 2'000'000, [&](std::uint64_t) { return gap; });
    const double cost = stamped_share(choices, 1'100'000, choices.size()) * as_real(kCost) / as_real(gap);
    EXPECT_TRUE(cost <= 1.2 * budget && cost > budget / 3) << gap << " " << cost;

    double stood_for = 0;
    std::size_t last = 0;
    for (std::size_t i = 0; i < choices.size(); ++i) {
      stood_for += choices[i].stamped ? std::max<int>(choices[i].weight, 1) : 0;
      last = choices[i].stamped ? i : last;
    }
    EXPECT_NEAR(stood_for / as_real(last), 1, 0.02) << gap;
  }
}

TEST(Schedule, ARankWithASmallerBudgetOrAnotherClockStampsAPartOfWhatTheOthersDo) {
  std::mt19937 random(2);
  const auto jittery = [&](std::uint64_t) { return 40 * kMicrosecond + static_cast<Nanos>(random() % 20'000); };
  const Choices sparse = play(0.001, 1'000'000, steady);
  for (const Choices& dense : {play(0.01, 1'000'000, steady), play(0.004, 1'000'000, jittery)}) {
    for (std::size_t i = 0; i < sparse.size(); ++i) ASSERT_TRUE(dense[i].stamped || !sparse[i].stamped) << i;
  }
}

TEST(Schedule, ItStampsMoreOnlyWhileAFaultLasts) {
  const auto faulty = [](std::uint64_t call) { return call >= 600'000 && call < 800'000; };
  const std::array<std::function<Nanos(std::uint64_t)>, 2> faults{
      [&](std::uint64_t call) { return steady(call) + (faulty(call) && call % 3001 == 0 ? 5 * kMillisecond : 0); },
      [&](std::uint64_t call) { return steady(call) + (faulty(call) ? 5 * kMicrosecond : 0); }};
  for (const auto& fault : faults) {
    const Choices choices = play(0.001, 1'600'000, fault);
    EXPECT_LT(stamped_share(choices, 450'000, 600'000), 0.007);
    EXPECT_GT(stamped_share(choices, 640'000, 800'000), 0.04);
    EXPECT_LT(stamped_share(choices, 640'000, 800'000), 0.1);
    EXPECT_LT(stamped_share(choices, 1'100'000, 1'600'000), 0.007);
  }
}

TEST(Schedule, AJobsOwnRegularPausesCostLittleInTheEnd) {
  const Choices choices = play(
      0.001, 4'000'000, [](std::uint64_t call) { return steady(call) + (call % 5000 == 0 ? 30 * kMillisecond : 0); });
  EXPECT_LT(stamped_share(choices, 2'000'000, choices.size()) * as_real(kCost) / as_real(steady(0)), 0.002);
}

TEST(Schedule, ABurstHoldsTwoStepsWhereOtherCallsShowTheirLength) {
  constexpr std::uint64_t kStep = 300;
  Schedule schedule(0.001);
  std::uint64_t run = 0;
  std::vector<std::uint64_t> runs;
  for (std::uint64_t call = 0; call < 600'000; ++call) {
    const RawTime now{kSecond + static_cast<Nanos>(call) * steady(call)};
    if (!schedule.choice().stamped && run > 0) runs.push_back(run);
    run = schedule.choice().stamped ? run + 1 : 0;
    schedule.take({1, call, 4096, kCost, now});
    if (call % kStep == kStep - 1) schedule.take({2, call / kStep, 4096, kCost, now});
  }
  ASSERT_GT(runs.size(), 3U);
  EXPECT_GE(std::ranges::min(runs), 2 * kStep);
}

// As NCCL does, it reads the mask before each call. Returns whether that had stamps.
bool call_once(const Nccl& nccl, void* context, std::uint64_t sequence) {
  const bool stamped = (nccl.mask & abi::kKernelCh) != 0;
  void* calls = nccl.start(context, abi::kGroupApi, nullptr);
  void* coll = nccl.enqueue(context, sequence, 1);
  if (calls != nullptr) nccl.stop(calls);
  if (stamped) nccl.run_channel(context, coll, 0, 1000 + 2 * sequence, 1001 + 2 * sequence);
  return stamped;
}

constexpr std::uint64_t kCalls = 6000;

Outcome serve(const char* budget, const std::function<void(Nccl&, void*)>& then = {}) {
  return in_a_process([&] {
    setenv("NCCL_SKEW_BUDGET", budget, 1);
    Nccl nccl(5);
    void* context = nccl.init(0xabc, 1, 8, 1);
    for (std::uint64_t sequence = 0; sequence < kCalls; ++sequence) call_once(nccl, context, sequence);
    if (then) then(nccl, context);
    nccl.finalize(context);
    await_closed();
  });
}

TEST(Bursts, EveryCallIsStampedOrCounted) {
  const Outcome outcome = serve("");
  std::vector<int> times(kCalls);
  for (const trace::Operation& operation : outcome.finished())
    times.at(operation.sequence) += operation.channels.size() == 1 ? 1 : 2;
  for (const trace::Tally& tally : outcome.all<trace::Tally>()) {
    for (std::uint64_t i = 0; i < tally.calls; ++i) ++times.at(tally.sequence + i);
  }
  EXPECT_EQ(std::ranges::count(times, 1), kCalls) << outcome.log;
  EXPECT_LT(outcome.finished().size(), kCalls);
  EXPECT_EQ(outcome.all<trace::Heartbeat>().back().operations, kCalls);
  EXPECT_EQ(outcome.warnings(), 0);
}

TEST(Bursts, TheBudgetIsOffOrAPercentageAndAnythingElseIsNamed) {
  for (const char* off : {"off", "OFF"}) EXPECT_EQ(serve(off).finished().size(), kCalls);
  for (const char* good : {"0.5%", "0.5 %", ".5%"}) EXPECT_EQ(serve(good).warnings(), 0) << good;
  for (const char* bad : {"0.1", "0,1%", "0%", "-1%", "101%", "nan%", "1%x"}) {
    const Outcome outcome = serve(bad);
    EXPECT_TRUE(outcome.says("neither off nor a percentage") && outcome.finished().size() < kCalls) << bad;
  }
}

TEST(Bursts, TheMaskNeverChangesWithinAGroupOfCallsAndASendEndsThem) {
  const Outcome outcome = serve("", [](Nccl& nccl, void* context) {
    std::uint64_t sequence = kCalls;
    while ((nccl.mask & abi::kKernelCh) != 0) call_once(nccl, context, sequence++);
    const int between = nccl.mask;
    void* calls = nccl.start(context, abi::kGroupApi, nullptr);
    for (int i = 0; i < 10'000; ++i) nccl.enqueue(context, sequence++, 1);
    nccl.init(0xdef, 0, 2, 2);
    if (nccl.mask != between) std::abort();
    nccl.start(nullptr, abi::kP2pApi, nullptr, {.p2p_call = {"Send"}});
    if (nccl.mask != between) std::abort();
    nccl.stop(calls);
    for (int i = 0; i < 1000; ++i) {
      if (!call_once(nccl, context, sequence++)) std::abort();
    }
    std::exit(0);
  });
  EXPECT_EQ(outcome.status, 0) << outcome.log;
}

TEST(Bursts, StampsThatSomethingElseSwitchedOffStayOff) {
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init(0xabc, 1, 8, 1);
    nccl.mask &= ~static_cast<int>(abi::kKernelCh);
    for (std::uint64_t sequence = 0; sequence < kCalls; ++sequence) {
      if (call_once(nccl, context, sequence)) std::abort();
    }
    nccl.finalize(context);
    await_closed();
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.all<trace::Tally>().empty());
}

TEST(Bursts, StampsThatSomethingElseSwitchesOffInABurstLeaveNoOperationRunning) {
  const Outcome outcome = serve("", [](Nccl& nccl, void* context) {
    std::uint64_t sequence = kCalls;
    while ((nccl.mask & abi::kKernelCh) == 0) call_once(nccl, context, sequence++);
    nccl.mask &= ~static_cast<int>(abi::kKernelCh);
    for (int i = 0; i < 2000; ++i) call_once(nccl, context, sequence++);
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  const auto abandoned = [](const trace::Operation& op) { return (op.flags & trace::Operation::kAbandoned) != 0; };
  EXPECT_EQ(std::ranges::count_if(outcome.finished(), abandoned), 0);
}

}  // namespace
}  // namespace nccl_skew::fake
