// Seeded properties of the order in which callbacks come, and NCCL's known oddities one by one.
#include <map>
#include <random>
#include <set>
#include <thread>

#include "plugin/fake_nccl.h"

namespace nccl_skew::fake {
namespace {

using trace::ChannelSpan;
using trace::Heartbeat;
using trace::Operation;

// What NCCL will say of one collective.
struct Planned {
  std::uint8_t channels = 0;
  std::vector<ChannelSpan> spans;  // maybe fewer, with stops that are missing, zero or early
  int steps = 0;
};

std::vector<Planned> draw_plan(std::mt19937_64& random, std::size_t count) {
  std::vector<Planned> plan(count);
  for (Planned& op : plan) {
    op.channels = static_cast<std::uint8_t>(1 + random() % 8);
    op.steps = static_cast<int>(random() % 4);
    for (std::uint8_t channel = 0; channel < op.channels; ++channel) {
      const GpuTime start{static_cast<Nanos>(1000 + random() % 100'000)};
      const std::uint64_t fate = random() % 24;
      if (fate > 0) op.spans.push_back({channel, start, fate == 1 ? GpuTime{} : fate == 2 ? start - 500 : start + 700});
    }
  }
  return plan;
}

// A communicator with a launching thread and a proxy thread, which takes up its pending calls in a random order.
void play(Nccl& nccl, std::uint64_t id, const std::vector<Planned>& plan, std::uint64_t seed) {
  void* context = nccl.init(id);
  std::vector<std::atomic<void*>> handles(plan.size());
  std::jthread launcher([&] {
    for (std::size_t i = 0; i < plan.size(); ++i) handles[i] = nccl.enqueue(context, i, plan[i].channels);
  });
  std::mt19937_64 random(seed);
  std::vector<std::function<void()>> pending;
  const auto take_up = [&](void* coll, const Planned& op) {
    for (const ChannelSpan& span : op.spans) {
      pending.emplace_back([&, coll] {
        void* kernel = nccl.start_channel(context, coll, span.channel, span.start.ns);
        if (!span.stop && random() % 2 == 0) return;
        pending.emplace_back([&, kernel] {
          nccl.state(kernel, abi::kKernelChStop, span.stop.ns);
          nccl.stop(kernel);
        });
      });
    }
    pending.emplace_back([&, coll] { nccl.run_transfer(context, coll, {getpid(), 0, 2, op.steps, 64, op.steps % 2}); });
  };
  for (std::size_t next = 0; next < plan.size() || !pending.empty();) {
    if (next < plan.size() && random() % 64 >= pending.size() && handles[next] != nullptr) {
      take_up(handles[next], plan[next]);
      ++next;
    } else if (pending.empty()) {
      std::this_thread::yield();
    } else {
      std::swap(pending[random() % pending.size()], pending.back());
      const std::function<void()> call = std::move(pending.back());
      pending.pop_back();
      call();
    }
    if (random() % 2000 == 0) usleep(12'000);  // so that the writer's rounds fall in odd places
  }
  launcher.join();
  nccl.finalize(context);
}

class Seeded : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Orders, Seeded, testing::Range(1, 9));

TEST_P(Seeded, AnyOrderThatNcclCouldTakeIsRecordedExactly) {
  const int seed = GetParam();
  std::mt19937_64 random(seed);
  std::vector<std::vector<Planned>> plans(1 + seed % 3);
  for (auto& plan : plans) plan = draw_plan(random, 500);
  const Outcome outcome = in_a_process([&] {
    setenv("NCCL_SKEW_LEVEL", "all", 1);
    Nccl nccl(4 + seed % 4);
    std::vector<std::jthread> communicators;
    for (std::size_t id = 0; id < plans.size(); ++id)
      communicators.emplace_back([&, id] { play(nccl, id, plans[id], seed * 100 + id); });
    communicators.clear();
    await_closed();
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;

  std::map<std::uint32_t, std::uint64_t> ids;
  for (const auto& communicator : outcome.all<trace::Communicator>()) ids[communicator.index] = communicator.id;
  std::map<std::uint64_t, int> steps;
  for (const auto& transfer : outcome.all<trace::Transfer>())
    steps[transfer.operation] += static_cast<int>(transfer.steps.size());
  std::set<std::pair<std::uint32_t, std::uint64_t>> seen;
  for (const Operation& op : outcome.finished()) {
    const Planned& planned = plans.at(ids.at(op.communicator)).at(op.sequence);
    ASSERT_TRUE(seen.emplace(op.communicator, op.sequence).second);
    ASSERT_TRUE(op.channels == planned.spans) << "serial " << op.serial;
    ASSERT_EQ(steps[op.serial], planned.steps);
  }
  EXPECT_EQ(seen.size(), 500 * plans.size());
  const Heartbeat last = outcome.all<Heartbeat>().back();
  EXPECT_EQ(last.dropped_operations + last.dropped_events + last.stray_events, 0U);
}

void misbehave(const Nccl& nccl, void* context, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<void*> handles{nullptr, context, &random};
  for (int i = 0; i < 6000; ++i) {
    void* any = handles[handles.size() - 1 - random() % std::min<std::size_t>(handles.size(), 40)];
    const auto small = static_cast<std::uint8_t>(random() % 3);
    const std::uint64_t choice = random() % 10;
    if (choice == 0) handles.push_back(nccl.enqueue(context, random()));
    if (choice == 1) handles.push_back(nccl.start_channel(any, any, small, random() * small));
    if (choice == 2)
      handles.push_back(nccl.start(any, abi::kProxyOp, any, {.proxy_op = {getpid() + small, small, -1, 4, 0, small}}));
    if (choice == 3)
      handles.push_back(
          nccl.start(context, small == 0 ? abi::kKernelPhase : abi::kProxyStep, any, {.step = small - 1}));
    if (choice == 4) handles.push_back(nccl.start(context, std::uint64_t{1} << (16 + random() % 48), any));
    if (choice == 5)
      handles.push_back(nccl.start(context, abi::kP2p, any, {.p2p = {nullptr, any, nullptr, 1, 9 * small - 2}}));
    if (choice == 6) nccl.stop(any);
    if (choice >= 7) nccl.state(any, static_cast<int>(8 + random() % 25), random() * small);
  }
}

TEST_P(Seeded, AnyOrderAtAllDoesNoHarmAndLosesNoOperation) {
  const int seed = GetParam();
  const Outcome outcome = in_a_process([&] {
    Nccl nccl(4 + seed % 4);
    void* context = nccl.init();
    void* second = nccl.init(2);
    std::jthread other([&] { misbehave(nccl, second, 100 * seed); });
    misbehave(nccl, context, 100 * seed + 1);
    nccl.finalize(second);  // perhaps under the other thread's feet
    other.join();
    misbehave(nccl, second, 100 * seed + 2);
    nccl.finalize(second);
    nccl.finalize(context);
    await_closed();
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  const Heartbeat last = outcome.all<Heartbeat>().back();
  EXPECT_GT(last.operations, 500U);
  EXPECT_EQ(outcome.finished().size() + last.dropped_operations, last.operations);
}

Outcome with_a_communicator(int version, const std::function<void(Nccl&, void*)>& body) {
  Outcome outcome = in_a_process([&] {
    Nccl nccl(version);
    void* context = nccl.init();
    body(nccl, context);
    nccl.finalize(context);
    await_closed();
  });
  EXPECT_EQ(outcome.status, 0) << outcome.log;
  return outcome;
}

TEST(Oddities, WhatWillNeverEndIsWrittenButAHangStaysOpen) {
  const Outcome outcome = with_a_communicator(6, [](Nccl& nccl, void* context) {
    nccl.start_channel(context, nccl.enqueue(context, 0, 1), 0, 10);    // its stop never comes
    nccl.enqueue(context, 1, 1);                                        // nor any stamp
    nccl.run_channel(context, nccl.enqueue(context, 2, 1), 0, 50, 60);  // so the two above are over
    nccl.run_channel(context, nccl.enqueue(context, 3, 4), 0, 70, 80);  // fewer channels than planned
    nccl.enqueue(context, 4, 0);                                        // a symmetric kernel
    nccl.start(context, abi::kCopyEngineColl, nullptr, {.coll = {0, "AllGather"}});
    nccl.start_channel(context, nccl.enqueue(context, 5, 1), 0, 90);
    await_trace([](const Outcome& so_far) { return so_far.finished().size() == 6; });
  });
  ASSERT_EQ(outcome.finished().size(), 7U);
  for (const Operation& op : outcome.finished()) EXPECT_EQ((op.flags & Operation::kAbandoned) != 0, op.serial == 7);
  EXPECT_EQ(outcome.finished()[1].flags, Operation::kCopyEngine);
}

TEST(Oddities, LateAndUnknownEventsAreCountedOrIgnored) {
  const Outcome outcome = with_a_communicator(7, [](Nccl& nccl, void* context) {
    void* gone = nccl.init(2);
    void* coll = nccl.enqueue(gone, 0, 1);
    nccl.run_channel(gone, coll, 0, 10, 20);
    nccl.finalize(gone);
    await_trace([](const Outcome& so_far) { return !so_far.finished().empty(); });
    void* heir = nccl.init(3);                // takes its place
    nccl.run_channel(gone, coll, 1, 30, 40);  // two strays
    nccl.enqueue(gone, 1);                    // and a third
    if (nccl.start(context, std::uint64_t{1} << 20, coll) != nullptr) std::abort();
    nccl.state(coll, 99, 0);
    nccl.start(context, abi::kColl, nullptr,
               {.coll = {0, "AllFuture", {}, {}, 3, 0, "ncclFloat4", 0, 0, "NEW", "NEWER"}});
    nccl.finalize(heir);
  });
  ASSERT_EQ(outcome.finished().size(), 2U);
  EXPECT_EQ(outcome.finished()[0].channels.size(), 1U);
  EXPECT_GE(static_cast<int>(outcome.finished()[1].function), 128);
  EXPECT_EQ(outcome.all<Heartbeat>().back().stray_events, 3U);
}

TEST(Oddities, MessagesAreNumberedForEachPeerAndDirectionAndShareTheirBatch) {
  const Outcome outcome = with_a_communicator(5, [](Nccl& nccl, void* context) {
    void* group = nccl.start(context, abi::kGroup, nullptr);
    for (const auto& [function, peer] : {std::pair{"Send", 2}, {"Recv", 2}, {"Send", 3}, {"Send", 2}})
      nccl.run_channel(context, nccl.start(context, abi::kP2p, nullptr, {.p2p = {function, {}, "", 1, peer, 1}}), 9, 1,
                       2);
    nccl.stop(group);
  });
  std::vector<std::uint64_t> sequences;
  for (const Operation& op : outcome.finished()) {
    sequences.push_back(op.sequence);
    EXPECT_TRUE(op.batch == 1 && op.seen > op.enqueued);
  }
  EXPECT_EQ(sequences, (std::vector<std::uint64_t>{0, 0, 0, 1}));
}

TEST(Oddities, ASendToSelfSpoilsLaunchEvidenceOnlyBeforeVersion7) {
  for (const int version : {6, 7}) {
    const Outcome outcome = with_a_communicator(version, [](Nccl& nccl, void* context) {
      nccl.start(context, abi::kP2p, nullptr, {.p2p = {"Send", nullptr, "ncclInt8", 1, 1, 1}});
      nccl.run_channel(context, nccl.enqueue(context, 0, 1), 0, 10, 20);
    });
    EXPECT_EQ(std::ranges::any_of(outcome.all<trace::TimerSample>(), [](const auto& s) { return bool(s.before); }),
              version == 7);
  }
}

TEST(Oddities, AReplayHasNoLaunchTimeAndGraphsAreMentionedOnce) {
  const Outcome outcome = with_a_communicator(5, [](Nccl& nccl, void* context) {
    void* captured = nccl.start(context, abi::kCollApi, nullptr, {.coll_call = {"AllReduce", 1, "", 0, {}, true}});
    nccl.start(context, abi::kKernelLaunch, nullptr);
    for (std::uint64_t i = 0; i < 3; ++i) {
      void* coll = nccl.start(context, abi::kColl, captured, {.coll = {i, "AllReduce", {}, {}, 1, 0, "", 1}});
      nccl.run_channel(context, coll, 0, 10, 20);
    }
  });
  ASSERT_EQ(outcome.finished().size(), 3U);
  for (const Operation& op : outcome.finished())
    EXPECT_TRUE(op.flags == Operation::kGraph && !op.launched && !op.called);
  EXPECT_EQ(outcome.times_said("CUDA graphs"), 1);
  EXPECT_EQ(outcome.all<trace::Note>().size(), 1U);
}

TEST(Oddities, WhenSomethingElseTurnsStampsOffNothingIsWaitedFor) {
  const Outcome outcome = with_a_communicator(7, [](Nccl& nccl, void* context) {
    nccl.mask &= ~static_cast<int>(abi::kKernelCh);
    nccl.enqueue(context, 0);
  });
  EXPECT_EQ(outcome.finished().at(0).flags, 0U);
}

TEST(Oddities, AnNcclTooOldToStampIsToldOfOnce) {
  const Outcome outcome = in_a_process([] {
    void* library = dlopen(PROFILER_LIBRARY, RTLD_NOW);
    for (const char* name : {"ncclProfiler_v1", "ncclProfiler_v2", "ncclProfiler_v3"}) {
      const auto* old = static_cast<abi::Profiler<abi::Result(void**, int*)>*>(dlsym(library, name));
      void* context = library;
      int mask = -1;
      if (old->init(&context, &mask) != abi::kSuccess || mask != 0 || old->finalize(context) != 0) std::abort();
    }
  });
  EXPECT_TRUE(outcome.status == 0 && outcome.files == 0);
  EXPECT_EQ(outcome.times_said("older than 2.27"), 1);
}

}  // namespace
}  // namespace nccl_skew::fake
