#include <fstream>

#include "nccl_skew/trace/rotation.h"
#include "nccl_skew/trace/stream_writer.h"
#include "scenarios/scenario.h"

namespace nccl_skew::scenario {
namespace {

namespace fs = std::filesystem;

Report report_at(const fs::path& path, std::optional<Nanos> last = {}, Options options = {}) {
  const OpenedJob opened = open_job({path}, "", last);
  options.stretches = opened.source->job().detail;
  return analyse(*opened.source, options);
}

// A step takes 0.6 s.
sim::Plan long_plan(int steps) { return {.data = 4, .steps = steps, .piece = 50 * kMs}; }

TEST(Rotation, KeepsTheCapTheWholeRunsSummaryAndTheWorstStall) {
  const sim::Scratch scratch;
  sim::Plan plan = long_plan(2400);
  plan.max_size = 1 << 20;
  plan.faults = {{.type = kLateHost,
                  .size = 4 * sim::kSec,
                  .ranks = {2},
                  .first_step = 100,
                  .last_step = 100,
                  .once_a_step = true}};
  sim::simulate(plan, scratch.path());
  ASSERT_FALSE(fs::exists(scratch.path() / "rank0-1.skew"));

  std::uintmax_t bytes = 0;
  for (const auto& file : fs::directory_iterator(scratch.path())) {
    if (!file.path().filename().string().starts_with("rank0")) continue;
    bytes += file.file_size();
    const Report alone = report_at(file.path());
    EXPECT_EQ(alone.job.ranks.size(), 1U);
    EXPECT_TRUE(alone.incomplete > 0 || !alone.history.empty()) << file.path();
    EXPECT_TRUE(std::ranges::all_of(alone.findings, &Finding::blames_unseen)) << file.path();
  }
  EXPECT_LE(bytes, plan.max_size);

  const Report report = report_at(scratch.path());
  ASSERT_EQ(verdict(report), "arrival_jitter device 2 host");
  EXPECT_NEAR(as_real(report.findings[0].size), 4e9, 1e8);
  EXPECT_EQ(report.incomplete, 0U);
  EXPECT_LT(report.collectives, 4U * 2400);
  std::uint64_t summed = 0;
  for (const Period& period : report.history) summed += period.operations;
  EXPECT_EQ(summed, 4U * 4 * 2400);
  EXPECT_LT(report.history.front().begin, kSecond);
  EXPECT_TRUE(report.steps->changes.empty());
  EXPECT_TRUE(report.unseen.empty());
}

TEST(Rotation, TakesSizesAsUsersWriteThem) {
  EXPECT_EQ(trace::parse_size_limit("2G"), std::uint64_t{2} << 30);
  EXPECT_EQ(trace::parse_size_limit("64MiB"), std::uint64_t{64} << 20);
  EXPECT_EQ(trace::parse_size_limit("0"), 0U);
  for (const char* bad : {"", "12", "1.5G", "-1M", "M", "1X", "99999999999T"})
    EXPECT_FALSE(trace::parse_size_limit(bad)) << bad;
}

TEST(Last, AgreesWithReadingEverythingAndNeverTouchesTheMiddle) {
  const sim::Scratch scratch;
  sim::Plan plan = long_plan(500);
  plan.faults = {{.type = kLateGpu, .size = 5 * kMs, .ranks = {1}, .last_step = 200},
                 {.type = kLateGpu, .size = 5 * kMs, .ranks = {3}, .first_step = 460}};
  sim::simulate(plan, scratch.path());
  const Report tail = report_at(scratch.path(), 60 * kSecond);
  const Report filtered = report_at(scratch.path(), {}, {.from = tail.job.detail.at(0).begin});
  EXPECT_EQ(verdict(tail), "arrival_jitter device 3 gpu");
  EXPECT_NEAR(as_real(tail.end - tail.begin), 60e9, 1e9);
  EXPECT_EQ(tail.collectives, filtered.collectives);
  EXPECT_EQ(tail.incomplete, 0U);
  EXPECT_EQ(tail.findings.at(0).first_step, 460U);

  // A scan would count this hole, and a running job's last chunk may be half written.
  const fs::path file = scratch.path() / "rank0-1.skew";
  std::fstream(file, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(fs::file_size(file) / 3))
      << std::string(20'000, 'x');
  fs::resize_file(file, fs::file_size(file) - 10);
  EXPECT_NEAR(as_real(report_at(scratch.path(), 60 * kSecond).collectives), as_real(tail.collectives), 4);
  EXPECT_EQ(report_at(scratch.path(), 60 * kSecond).skipped[Skip::kDamagedChunks], 1U);
  EXPECT_EQ(report_at(scratch.path()).skipped[Skip::kDamagedChunks], 2U);
}

// Two processes. They make a communicator at 0 s and another at 300 s, and live for 900 s.
class Written : public testing::Test {
 protected:
  using Script = std::function<void(trace::StreamWriter&, int rank, int second, trace::Heartbeat&)>;
  static RawTime raw(int second) { return {(1000 + second) * kSecond}; }
  static trace::Operation all_reduce(std::uint32_t communicator, std::uint64_t sequence, int second) {
    const GpuTime start{raw(second).ns};
    return {.serial = sequence + 1,
            .communicator = communicator,
            .function = Function::kAllReduce,
            .sequence = sequence,
            .bytes = 8,
            .batch = sequence + 1,
            .enqueued = raw(second),
            .seen = raw(second) + 2000,
            .channels = {{0, start, start + 1000}}};
  }

  void write(const Script& script) {
    for (int rank = 0; rank < 2; ++rank) {
      std::ofstream file(scratch.path() / std::to_string(rank));
      trace::StreamWriter out(rank + 1, [&](trace::Section, const std::string& chunk) { return bool(file << chunk); });
      out.set_time(raw(0));
      out.add(trace::Process{.host = "node", .pid = rank + 1, .launcher_rank = rank});
      trace::Heartbeat heartbeat;
      for (int second = 0; second <= 900; ++second) {
        out.set_time(heartbeat.at = raw(second));
        const std::uint32_t index = second / 300;
        if (second == 0 || second == 300)
          out.add(trace::Communicator{.index = index, .id = index, .rank = rank, .size = 2, .created = raw(second)});
        script(out, rank, second, heartbeat);
        out.add(heartbeat);
        out.flush();
      }
    }
  }

  sim::Scratch scratch;
};

TEST_F(Written, LastFindsALateCommunicatorAndAnOldHang) {
  write([](trace::StreamWriter& out, int rank, int second, trace::Heartbeat& heartbeat) {
    if (second >= 300 && second < 400) out.add(all_reduce(1, heartbeat.operations++, second));
    if (second < 400 || second % 10 != 0 || rank == 1) return;
    trace::Operation open = all_reduce(1, 100, 400);
    open.flags = trace::Operation::kOpen;
    heartbeat.operations = 101;
    out.add(open);
  });
  const Report report = report_at(scratch.path(), 60 * kSecond);
  ASSERT_EQ(verdict(report), "hang never_called 1");
  EXPECT_TRUE(report.findings[0].proven);
  EXPECT_NEAR(as_real(report.findings[0].size), 500e9, 1e9);
}

TEST_F(Written, SilentCommunicatorsAreNotCalledHealthy) {
  for (const int busy_seconds : {3, 150, 900}) {
    write([&](trace::StreamWriter& out, int, int second, trace::Heartbeat& heartbeat) {
      if (second < busy_seconds) out.add(all_reduce(0, heartbeat.operations++, second));
    });
    EXPECT_EQ(report_at(scratch.path()).unseen.find("silent") != std::string::npos, busy_seconds < 900);
  }
}

}  // namespace
}  // namespace nccl_skew::scenario
