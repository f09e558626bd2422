// What the simulator and the rig cannot produce: phases, crowded kernels, drifting merges and the largest page.
#include <gtest/gtest.h>

#include <sstream>

#include "outputs/html/report_page.h"
#include "outputs/nsight/merge.h"
#include "outputs/nsight/nvtxt.h"
#include "outputs/timeline/timeline.h"

namespace nccl_skew::exporting {
namespace {

Job make_job(Index ranks, const std::string& host_prefix = "node") {
  Job job;
  job.communicators.push_back({.id = 0xab});
  for (Index rank = 0; rank < ranks; ++rank) {
    job.hosts.push_back({host_prefix + std::to_string(rank)});
    job.ranks.push_back({.number = rank, .host = rank, .process = rank});
    job.communicators[0].members.push_back(rank);
  }
  return job;
}

Alignment make_alignment(const Job& job, Nanos end) {
  Alignment alignment{.instants = {0, end}};
  alignment.ranks.resize(job.ranks.size());
  alignment.hosts.assign(job.hosts.size(), {.present = true, .offsets = {{}, {}}});
  for (HostAlignment& host : alignment.hosts) host.raw = {RawTime{kSecond}, RawTime{kSecond + end}};
  return alignment;
}

Call make_call(Nanos arrival, Nanos release, Nanos leave) {
  Call call{.function = Function::kAllReduce};
  call.true_stop = true;
  call.arrival = arrival;
  call.release = release;
  call.leave = leave;
  return call;
}

// One rank's calls, each an operation of its own, as "row: begin-end text" after a trip through NVTXT.
std::vector<std::string> drawn(const std::vector<Call>& calls) {
  const Job job = make_job(1);
  Segment segment;
  for (const Call& call : calls) segment.operations.push_back({.function = call.function, .calls = {call}});
  std::stringstream text;
  NvtxtWriter writer(text, "test", false);
  const Cut everything;
  Timeline(job, everything, std::identity(), writer).observe(segment, make_alignment(job, 1000));
  std::vector<std::string> lines;
  for (const NvtxtRow& row : read_nvtxt(text)) {
    for (const auto* list : {&row.ranges, &row.marks}) {
      for (const NvtxtRange& range : *list) {
        lines.push_back(row.name + ": " + std::to_string(range.begin) + "-" + std::to_string(range.end) + " " +
                        range.text.substr(0, range.text.find(" #")));
      }
    }
  }
  return lines;
}

using Lines = std::vector<std::string>;

TEST(Timeline, PhasesLieOnARowBelowTheirCollective) {
  Call call = make_call(100, 100, 200);
  call.start = {5000};
  call.synced = {5030};
  call.computed = {5090};
  call.stop = {5100};
  EXPECT_EQ(drawn({call}),
            (Lines{"rank 0: 100-200 AllReduce", "rank 0: 100-200 transfer", "rank 0 phases: 100-130 initial sync",
                   "rank 0 phases: 130-190 compute", "rank 0 phases: 190-200 final sync"}));
}

TEST(Timeline, AStopThatCameBeforeTheReleaseDoesNotCutTheWait) {
  Call call = make_call(100, 300, 150);
  call.true_stop = false;
  call.blame.unresolved = 200;
  EXPECT_EQ(drawn({call}), (Lines{"rank 0: 100-300 AllReduce", "rank 0: 100-300 wait within the error bound"}));
}

TEST(Timeline, AKernelOfManyOperationsTakesFewRowsAndLosesNone) {
  const Lines lines = drawn(std::vector(300, make_call(100, 100, 200)));
  EXPECT_EQ(std::ranges::count_if(lines, [](const std::string& line) { return line.ends_with("AllReduce"); }), 300);
  EXPECT_EQ(lines.back(), "rank 0 (5): 100-100 AllReduce");
}

TEST(LineUp, FollowsADriftingClockAndIgnoresLateMarks) {
  const Job job = make_job(1);
  const auto truth = [](Nanos time) { return time - 3 * kSecond + time / 20'000; };  // 50 ppm
  NsightSession session{.duration = 50 * kSecond};
  Segment segment{.sees = {.gpu_timers = true}};
  for (std::uint64_t sequence = 0; sequence < 6000; ++sequence) {
    const auto time = static_cast<Nanos>(sequence) * 10 * kMillisecond;
    Call call{.function = Function::kAllReduce, .sequence = sequence, .enqueued = {kSecond + time}};
    segment.operations.push_back({.calls = {call}});
    const Nanos delay = sequence % 7 == 0 ? 300 : 2 * kMillisecond;
    session.marks.emplace_back(truth(time) + delay,
                               "AllReduce:" + std::to_string(sequence) + " comm=00000000000000ab rank=0 peer=-1");
  }
  LineUp line_up(job, session);
  line_up.observe(segment, make_alignment(job, 60 * kSecond));
  line_up.settle();
  for (Nanos time = 4 * kSecond; time < 50 * kSecond; time += 1234567)
    ASSERT_NEAR(line_up.place(time), truth(time), 400);
  for (const auto& [edge, wanted] :
       {std::pair(line_up.room().begin, Nanos{0}), std::pair(line_up.room().end, session.duration)}) {
    EXPECT_NEAR(line_up.place(edge), wanted, kMillisecond);
    EXPECT_TRUE(line_up.place(edge) >= 0 && line_up.place(edge) <= session.duration);
  }
}

TEST(ReportPage, StaysUnder5MbWithAFullHeatMapOf4096Hosts) {
  constexpr Index kRanks = 4096;
  constexpr Nanos kColumn = 10 * kMicrosecond << 20;
  Report report{.job = make_job(kRanks, std::string(40, 'n'))};
  report.ranks.assign(kRanks, {.waits = {kSecond * kSecond}, .caused = kSecond * kSecond});
  report.hosts.assign(kRanks, {.clock_offset = Offset{kSecond, {-1234.5, 1234.5}}});
  report.communicators.resize(1);
  html::ReportPage page(report.job, report.options);
  const Alignment alignment = make_alignment(report.job, 156 * kColumn);
  Segment segment{.operations = {{.calls = std::vector<Call>(kRanks)}}};
  for (Nanos column = 0; column < 156; ++column) {
    for (Index rank = 0; rank < kRanks; ++rank) {
      segment.operations[0].calls[rank].rank = rank;
      segment.operations[0].calls[rank].arrival = column * kColumn + rank;
    }
    page.observe(segment, alignment);
  }
  std::ostringstream out;
  page.write(out, report);
  EXPECT_NE(out.str().find("\"columns\":156"), std::string::npos);
  EXPECT_LT(out.str().size(), 5'000'000U);
}

}  // namespace
}  // namespace nccl_skew::exporting
