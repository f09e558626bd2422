// NCCL_SKEW_CHAIN. The rig compares what a second profiler sees with what it sees alone; here are the odd cases.
#include <thread>

#include "plugin/fake_nccl.h"

namespace nccl_skew::fake {
namespace {

void chain(int version, std::uint64_t mask) {
  setenv("NCCL_SKEW_CHAIN", (WITNESS_FOLDER "/libnccl-profiler-witness" + std::to_string(version) + ".so").c_str(), 1);
  setenv("WITNESS_MASK", std::to_string(mask).c_str(), 1);
}

void run_with_network(Nccl& nccl, void* context, int count) {
  for (int i = 0; i < count; ++i) {
    void* coll = nccl.enqueue(context, i, 1);
    nccl.run_transfer(context, coll, {getpid(), 0, 2, 1, 4096, 1});
    nccl.run_channel(context, coll, 0, 1000, 2000);
  }
}

Outcome run_chained(int version, const std::function<void()>& set_up) {
  Outcome outcome = in_a_process([&] {
    set_up();
    Nccl nccl(version);
    void* context = nccl.init();
    std::fprintf(stderr, "mask %d\n", nccl.mask);
    run_with_network(nccl, context, 3);
    std::fprintf(stderr, "later mask %d\n", nccl.mask);
    nccl.finalize(context);
    run_with_network(nccl, context, 1);
  });
  EXPECT_EQ(outcome.status, 0) << outcome.log;
  return outcome;
}

std::string mask_line(const char* name, std::uint64_t mask) { return name + (" " + std::to_string(mask)) + "\n"; }

TEST(Chain, EachPluginGetsWhatItAskedForAndNoMore) {
  const Outcome outcome = run_chained(7, [] {
    chain(5, abi::kProxyOp);
    setenv("NCCL_SKEW_LEVEL", "kernel", 1);
  });
  EXPECT_TRUE(outcome.says(mask_line("mask", abi::recorded_events(7, true, false) | abi::kProxyOp)));
  EXPECT_TRUE(outcome.says("witness: 2 under 512 in 1: 3 started, 3 stopped"));
  EXPECT_TRUE(outcome.says("witness: 8 under 2: 3 started, 3 stopped"));
  EXPECT_FALSE(outcome.says("witness: 16 ") || outcome.says("witness: 64 ") || outcome.says("witness: 2048 "));
  ASSERT_EQ(outcome.finished().size(), 3U);
  EXPECT_TRUE(outcome.finished()[2].called && outcome.finished()[2].channels.at(0).stop.ns == 2000);
  EXPECT_TRUE(outcome.all<trace::Transfer>().empty());
}

TEST(Chain, AVersion4PluginFindsItsCollectivesUnderTheirGroup) {
  for (const int version : {4, 7}) {
    const Outcome outcome = run_chained(version, [] { chain(4, abi::kProxyStep | abi::kKernelCh); });
    EXPECT_TRUE(outcome.says("witness: rank 1 of 8: 1 started"));
    EXPECT_TRUE(outcome.says("witness: 2 under 1: 3 started, 3 stopped"));
    EXPECT_TRUE(outcome.says("witness: 16 under 8: 3 started, 3 stopped; 9 20"));
    EXPECT_TRUE(outcome.says("witness: 64 under 2: 3 started, 3 stopped; 22"));
    EXPECT_EQ(outcome.all<trace::Transfer>().size(), 3U);
  }
}

TEST(Chain, ItMayChangeItsMaskLater) {
  const Outcome outcome = run_chained(5, [] {
    chain(5, abi::kColl);
    setenv("WITNESS_LATER_MASK", "128", 1);
  });
  EXPECT_TRUE(outcome.says(mask_line("later mask", abi::recorded_events(5, true, true) | abi::kNetPlugin)));
}

TEST(Chain, ItRunsWhenRecordingIsOff) {
  const Outcome outcome = run_chained(5, [] {
    chain(5, abi::kKernelCh);
    setenv("NCCL_SKEW_ENABLE", "0", 1);
  });
  EXPECT_TRUE(outcome.says(mask_line("mask", abi::kKernelCh)) && outcome.says("witness: 64 under 2: 3 started"));
  EXPECT_EQ(outcome.files, 0);
}

TEST(Chain, ItGetsNoStampsThatWouldCrashNccl) {
  const Outcome outcome = run_chained(7, [] {
    chain(5, abi::kKernelCh);
    unsetenv("NCCL_ALLGATHERV_ENABLE");
  });
  EXPECT_TRUE(outcome.says(mask_line("later mask", abi::recorded_events(7, false, true))));
}

TEST(Chain, OneThatCannotRunIsLeftOutWithOneWarning) {
  const std::vector<std::tuple<int, const char*, std::function<void()>>> cases = {
      {5, "libnccl-profiler-absent.so: cannot open", [] { setenv("NCCL_SKEW_CHAIN", "absent", 1); }},
      {5, "it is nccl-skew itself", [] { setenv("NCCL_SKEW_CHAIN", PROFILER_LIBRARY, 1); }},
      {4, "no profiler interface", [] { chain(5, abi::kColl); }},
      {5, "its init failed", [] {
         chain(5, abi::kColl);
         setenv("WITNESS_FAILS", "1", 1);
       }}};
  for (const auto& [version, words, set_up] : cases) {
    const Outcome outcome = run_chained(version, set_up);
    EXPECT_TRUE(outcome.says(words) && outcome.warnings() == 1) << outcome.log;
    EXPECT_EQ(outcome.finished().size(), 3U);
  }
}

TEST(Chain, ForeignTransfersGraphReplaysThreadsAndAReloadReachIt) {
  const Outcome outcome = in_a_process([] {
    chain(5, abi::kProxyStep | abi::kKernelCh);
    Nccl nccl(6);
    for (int life = 0; life < 2; ++life) {
      void* context = nccl.init(life);
      void* captured = nccl.start(context, abi::kCollApi, nullptr, {.coll_call = {"AllReduce", 1, "", 0, {}, true}});
      nccl.stop(captured);
      {
        const std::jthread other([&] {
          void* second = nccl.init(7 + life);
          run_with_network(nccl, second, 200);
          nccl.finalize(second);
        });
        run_with_network(nccl, context, 200);
      }
      void* replayed = nccl.start(context, abi::kColl, captured, {.coll = {200, "AllReduce"}});
      nccl.run_transfer(&nccl, replayed, {getpid() + 1, 0, 2, 1, 4096, 1});
      nccl.finalize(context);
    }
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_EQ(outcome.times_said("witness: 16 under 8: 401 started, 401 stopped"), 2) << outcome.log;
  EXPECT_TRUE(outcome.says("witness: 8 under foreign: 1 started") && outcome.says("witness: 2 under 512 in none: 1 "));
  EXPECT_EQ(outcome.finished().size(), 802U);
  EXPECT_NE(outcome.finished().back().flags & trace::Operation::kGraph, 0U);
}

}  // namespace
}  // namespace nccl_skew::fake
