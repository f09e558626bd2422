#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "plugin/fake_nccl.h"

namespace nccl_skew::fake {
namespace {

using trace::Heartbeat;
using trace::Operation;

void run_collectives(Nccl& nccl, int count) {
  void* context = nccl.init();
  for (int i = 0; i < count; ++i)
    nccl.run_channel(context, nccl.enqueue(context, i, 1), 0, 1000 + 997 * i * (i % 13), 9'000'000'000 + i);
  nccl.finalize(context);
}

class EveryInterface : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Plugin, EveryInterface, testing::Range(4, 8));

TEST_P(EveryInterface, RecordsEveryPhaseOfACollective) {
  const int version = GetParam();
  const Outcome outcome = in_a_process([&] {
    Nccl nccl(version);
    void* context = nccl.init();
    void* coll = nccl.enqueue(context, 41);
    std::thread([&] {
      void* kernel = nccl.start_channel(context, coll, 1, 1032);
      if (version == 7)
        nccl.state(nccl.start(context, abi::kKernelPhase, kernel, {.phase = {1, 2, "final_sync", 1900}}),
                   abi::kKernelPhaseStop, 2000);
      nccl.state(kernel, abi::kKernelChStop, 2064);
      nccl.run_channel(context, coll, 0, 1000, 2000);
    }).join();
    nccl.finalize(context);
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_EQ(std::count(outcome.log.begin(), outcome.log.end(), '\n'), 1) << outcome.log;
  ASSERT_EQ(outcome.finished().size(), 1U);
  const Operation op = outcome.finished()[0];
  EXPECT_TRUE(op.sequence == 41 && op.bytes == 512 && op.function == Function::kAllReduce &&
              op.protocol == Protocol::kLl128);
  EXPECT_TRUE(op.channels == (std::vector<trace::ChannelSpan>{{0, {1000}, {2000}}, {1, {1032}, {2064}}}));
  EXPECT_EQ(op.called && op.called <= op.launched && op.launched <= op.enqueued, version >= 5);
  EXPECT_EQ(op.phases == (std::vector<trace::KernelPhase>{{1, 2, {1900}, {2000}}}), version == 7);
  EXPECT_EQ(op.tag, version == 7 ? 77U : 0U);
  EXPECT_EQ(outcome.all<trace::Communicator>().at(0).id, 0xabcU);
  EXPECT_TRUE(outcome.all<Heartbeat>().back().closed);
}

TEST_P(EveryInterface, RecordsEachOperationsStreamAndTheCommunicatorsEnd) {
  const Outcome outcome = in_a_process([] {
    Nccl nccl(GetParam());
    void* context = nccl.init();
    int side_stream = 0;
    for (int i = 0; i < 4; ++i)
      nccl.run_channel(context, nccl.enqueue(context, i, 1, i % 2 == 0 ? nullptr : &side_stream), 0, 1000, 2000);
    nccl.finalize(context);
    await_closed();
  });
  const std::vector<Operation> ops = outcome.finished();
  ASSERT_EQ(ops.size(), 4U);
  EXPECT_TRUE(ops[0].cuda_stream == ops[2].cuda_stream && ops[1].cuda_stream == ops[3].cuda_stream);
  EXPECT_EQ(ops[0].cuda_stream != 0 && ops[1].cuda_stream != 0 && ops[0].cuda_stream != ops[1].cuda_stream,
            GetParam() >= 5);
  const auto ends = outcome.all<trace::CommunicatorEnd>();
  ASSERT_EQ(ends.size(), 1U);
  EXPECT_TRUE(ends[0].communicator == ops[0].communicator && ends[0].at > ops[3].enqueued);
}

TEST(Plugin, RecordsWhoItIsButNoSecrets) {
  const Outcome outcome = in_a_process([] {
    for (const auto& [name, value] : {std::pair{"NCCL_HOSTID", "pod"},
                                      {"NCCL_SKEW_HOST", "../node 7"},
                                      {"SLURM_JOB_ID", "55"},
                                      {"SLURM_PROCID", "0"},
                                      {"RANK", "9"},
                                      {"TORCHELASTIC_RESTART_COUNT", "2"},
                                      {"NCCL_API_TOKEN", "hidden"}}) {
      setenv(name, value, 1);
    }
    Nccl nccl(5);
    run_collectives(nccl, 1);
  });
  const trace::Process process = outcome.all<trace::Process>().at(0);
  EXPECT_TRUE(process.host == "../node 7" && process.job == "55" && process.restart == 2 && process.launcher_rank == 9);
  EXPECT_EQ(std::count(process.settings.begin(), process.settings.end(), trace::Setting{"NCCL_HOSTID", "pod"}), 1);
  for (const trace::Setting& setting : process.settings) EXPECT_NE(setting.value, "hidden");
}

TEST(Plugin, OneTraceSpansAReloadAndAnExitWithoutFinalize) {
  const Outcome outcome = in_a_process([] {
    {
      Nccl nccl(5);
      run_collectives(nccl, 3);
    }
    Nccl again(5);
    void* context = again.init(0xdef);
    again.start_channel(context, again.enqueue(context, 0), 0, 5);
  });
  EXPECT_EQ(outcome.files, 1);
  ASSERT_EQ(outcome.finished().size(), 4U);
  EXPECT_EQ(outcome.finished().back().serial, 4U);
  EXPECT_NE(outcome.finished().back().flags & Operation::kAbandoned, 0U);
}

TEST(Plugin, ASlowExitDoesNotLookLikeACut) {
  const Outcome outcome = in_a_process([] {
    // It runs after the plugin's own handler, as CUDA's teardown does.
    std::atexit([] {
      // This thread's decompressor is gone by now.
      std::thread(await_trace, [](const Outcome& so_far) {
        const auto heartbeats = so_far.all<Heartbeat>();
        return heartbeats.size() > 1 && heartbeats.end()[-2].closed;
      }).join();
    });
    Nccl(5).init();
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_TRUE(outcome.all<Heartbeat>().back().closed);
}

TEST(Plugin, SigkillLeavesWhatHappenedAndWhatWasRunning) {
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init();
    nccl.run_channel(context, nccl.enqueue(context, 0, 1), 0, 10, 20);
    nccl.start_channel(context, nccl.enqueue(context, 1), 0, 30);
    await_trace([](const Outcome& so_far) { return so_far.all<Operation>().size() > so_far.finished().size(); });
    std::raise(SIGKILL);
  });
  EXPECT_EQ(outcome.finished().size(), 1U);
  EXPECT_EQ(outcome.all<Operation>().back().flags, Operation::kOpen);
  EXPECT_FALSE(outcome.all<Heartbeat>().back().closed);
}

TEST(Plugin, WithoutCudaRanksOfOneCommunicatorAreSeparateGpus) {
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    for (const std::uint64_t id : {1, 2}) {
      for (int rank = 0; rank < 8; ++rank) nccl.init(id, rank);
    }
  });
  EXPECT_EQ(outcome.all<trace::Gpu>().size(), 8U);
  for (const auto& communicator : outcome.all<trace::Communicator>())
    EXPECT_EQ(static_cast<int>(communicator.gpu), communicator.rank);
}

Outcome expect_one_warning(const char* words, const std::function<void()>& set_up) {
  Outcome outcome = in_a_process([&] {
    set_up();
    Nccl nccl(7);
    run_collectives(nccl, 5000);
    run_collectives(nccl, 10);
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.warnings(), 1) << outcome.log;
  EXPECT_TRUE(outcome.says(words)) << outcome.log;
  return outcome;
}

TEST(Plugin, AnUnwritableFolderGivesOneWarning) {
  expect_one_warning("/dev/null/traces (NCCL_SKEW_DIR): Not a directory",
                     [] { setenv("NCCL_SKEW_DIR", "/dev/null/traces", 1); });
}

TEST(Plugin, AFullDiskGivesOneWarningAndNoSignal) {
  const Outcome outcome = expect_one_warning("cannot write", [] {
    const rlimit limit{4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
  });
  EXPECT_EQ(outcome.all<trace::Process>().size(), 1U);
  for (const Heartbeat& heartbeat : outcome.all<Heartbeat>()) EXPECT_FALSE(heartbeat.closed);
}

TEST(Plugin, ABadSettingGivesOneWarning) {
  expect_one_warning("NCCL_SKEW_LEVEL=lots is not one of kernel, sampled, all",
                     [] { setenv("NCCL_SKEW_LEVEL", "lots", 1); });
}

TEST(Plugin, StampsStayOffInAnUnknownNcclThatABroadcastMightCrash) {
  const Outcome outcome = in_a_process([] {
    unsetenv("NCCL_ALLGATHERV_ENABLE");
    Nccl nccl(7);
    nccl.init();
    if ((nccl.mask & abi::kKernelCh) != 0 || std::getenv("NCCL_ALLGATHERV_ENABLE") != nullptr) std::abort();
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_NE(outcome.all<trace::Note>().at(0).text.find("export NCCL_ALLGATHERV_ENABLE=0"), std::string::npos);
}

TEST(Plugin, SwitchedOffItAsksForNothingAndWritesNothing) {
  const Outcome outcome = in_a_process([] {
    setenv("NCCL_SKEW_ENABLE", "0", 1);
    Nccl nccl(5);
    run_collectives(nccl, 1);
    if (nccl.mask != 0) std::abort();
  });
  EXPECT_TRUE(outcome.status == 0 && outcome.files == 0 && outcome.log.empty()) << outcome.log;
}

}  // namespace
}  // namespace nccl_skew::fake
