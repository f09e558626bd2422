// Threads that fail to start, and what stands in the way of an exit.
#include <future>

#include "plugin/hardships.h"

namespace nccl_skew::fake {
namespace {

// Nothing listens on this port.
void stream_in_vain() {
  setenv("NCCL_SKEW_COLLECTOR", "127.0.0.1:1", 1);
  setenv("NCCL_SKEW_KEY", "a key of some length", 1);
}

Outcome with_failing_start(int failing, bool lasting) {
  return in_a_process([=] {
    stream_in_vain();
    std::promise<int> listener;
    std::thread([=, held = listener.get_future()]() mutable {
      int started = 0;
      answer_calls(held.get(), [&] {
        ++started;
        const bool fails = started == failing || (lasting && started > failing);
        if (fails) dprintf(STDERR_FILENO, "held back\n");
        return fails ? EAGAIN : 0;
      });
    }).detach();
    listener.set_value(hold_thread_starts());
    Nccl nccl(5);
    void* context = nccl.init();
    flood(nccl, context, 0, 10);
    usleep(100'000);
    nccl.finalize(context);
    if (kSanitized) _exit(0);  // the leak check needs a thread too
  });
}

TEST(Start, WhicheverThreadFailsTheJobGoesOnAndIsTold) {
  int failing = 1;
  int traces_lost = 0;
  for (;; ++failing) {
    const Outcome once = with_failing_start(failing, false);
    if (was_not_allowed(once)) GTEST_SKIP() << "seccomp is not available";
    if (!once.says("held back")) break;
    EXPECT_EQ(once.status, 0) << once.log;
    EXPECT_TRUE(once.says("cannot start the thread")) << once.log;
    const bool needed = once.says("thread nccl-skew (") || once.says("thread nccl-skew-file");
    traces_lost += needed ? 1 : 0;
    if (!needed) {
      EXPECT_EQ(once.finished().size(), 10U) << once.log;
    }
    EXPECT_EQ(with_failing_start(failing, true).status, 0);
  }
  EXPECT_GT(failing, 4);
  EXPECT_EQ(traces_lost, 2);
}

TEST(Exit, AFullStandardErrorHoldsUpNeitherTheTraceNorTheExit) {
  const Outcome outcome = in_a_process([] {
    alarm(30);
    stream_in_vain();
    fill_stderr();
    Nccl nccl(5);
    void* context = nccl.init();
    nccl.start(context, abi::kCollApi, nullptr, {.coll_call = {"AllReduce", 1, "", 0, {}, true}});
    flood(nccl, context, 0, 10);
    await_operations(10);
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.finished().size(), 10U);
}

TEST(Exit, TheRescueKeepsASpoolThatIsLargerThanAFilesBacklog) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer makes this many stamps too costly";
  constexpr int kCount = 40'000;  // 24 MB
  const Outcome outcome = in_a_process([] {
    stream_in_vain();
    setenv("NCCL_SKEW_SPOOL_MB", "64", 1);
    const std::string folder = environment("NCCL_SKEW_DIR");
    if (chdir(folder.c_str()) != 0 || symlink(".", "nccl-skew-traces") != 0) std::abort();
    unsetenv("NCCL_SKEW_DIR");
    const int listener = hang_the_disk();
    Nccl nccl(5);
    void* context = nccl.init();
    for (int first = 0; first < kCount; first += 1000) {
      flood(nccl, context, first, 1000);
      usleep(50'000);
    }
    nccl.finalize(context);
    let_go(listener);
    setenv("NCCL_SKEW_DIR", folder.c_str(), 1);
    await_closed();
  });
  if (was_not_allowed(outcome)) GTEST_SKIP() << "seccomp is not available";
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_GT(outcome.finished().size(), kCount * 3 / 4);
  EXPECT_EQ(outcome.finished().size() + outcome.all<Heartbeat>().back().dropped_operations, kCount);
}

}  // namespace
}  // namespace nccl_skew::fake
