// However a job is divided, its report is the same to the byte.
#include <sstream>

#include "outputs/json/json.h"
#include "outputs/text/text.h"
#include "parallel/layout.h"
#include "parallel/processes.h"
#include "parallel/shard.h"
#include "parallel/threads.h"
#include "scenarios/scenario.h"
#include "sim/draw_shapes.h"

namespace nccl_skew::scenario {
namespace {

// The JSON, and a digest of all that an observer sees.
std::string analysed(const std::string& folder, Options options, Transport* transport = nullptr) {
  const OpenedJob opened = open_job({folder}, "", std::nullopt, transport);
  options.stretches = opened.source->job().detail;
  std::uint64_t seen = 0;
  const Report report = analyse(*opened.source, options, [&](const Segment& segment, const Alignment& alignment) {
    for (const Operation& operation : segment.operations) {
      for (const Call& v : operation.calls)
        seen = hash_of(seen, v.rank, v.flaw, v.arrival, v.release, v.blame.culprit, v.blame.arrival_jitter);
    }
    for (const Wire& wire : segment.wires) seen = hash_of(seen, wire.operation, wire.from, wire.begin, wire.end);
    for (const RankAlignment& rank : alignment.ranks) seen = hash_of(seen, to_nanos(rank.error.upper));
  });
  if (transport != nullptr && transport->me() != 0) return "";
  std::ostringstream out;
  write_json(out, report);
  write_text(out, report, true);
  return out.str() + std::to_string(seen);
}

void expect_equal_in(const std::string& folder, const Options& options = {}) {
  set_thread_count(1);
  const std::string alone = analysed(folder, options);
  for (const std::size_t threads : {5, 64}) {  // the second leaves each worker a core to spare
    set_thread_count(threads);
    EXPECT_EQ(analysed(folder, options), alone);
  }
  set_thread_count(2);
  run_as_processes(3, [&](Transport& transport) {
    const std::string shared = analysed(folder, options, &transport);
    EXPECT_EQ(shared, transport.me() == 0 ? alone : "");
  });
}

void expect_equal(const sim::Plan& plan, const Options& options = {}) {
  const sim::Scratch scratch;
  sim::simulate(plan, scratch.path());
  expect_equal_in(scratch.path(), options);
}

TEST(Equality, OfAPipelineWithExpertsAndBroadcasts) {
  expect_equal({.tensor = 2,
                .data = 4,
                .pipeline = 3,
                .steps = 40,
                .piece = 20 * kMs,
                .experts = true,
                .broadcasts = true,
                .faults = {{kLateGpu, 5 * kMs, {7}}, {kSlowStage, 4 * kMs, {16, 17, 18, 19, 20, 21, 22, 23}}}});
}

TEST(Equality, OfTreesWithSlowLinksAndWrongClocks) {
  expect_equal({.tensor = 2,
                .data = 8,
                .steps = 150,
                .piece = 15 * kMs,
                .tree = true,
                .checkpoints = true,
                .ntp = true,
                .daemon = true,
                .faults = {{.type = kJitteryLink, .size = 200 * kUs, .links = {{2, 0, 0}}},
                           {.type = kClockStep, .size = 50 * kMs, .ranks = {4, 5}, .first_step = 60},
                           {.type = kTimerStep, .size = 3 * kMs, .ranks = {9}, .first_step = 40}}});
}

TEST(Equality, OfEveryShapeThatOverlaps) {
  using enum sim::Shape;
  for (const sim::Shape shape : {kDdp, kFsdp, kHsdp, kPipeline, kExperts, kServing}) {
    SCOPED_TRACE(static_cast<int>(shape));
    sim::Plan plan = sim::draw_overlapping_job(shape, 3);
    plan.model.uneven = 0.1;
    plan.faults = {{kSlowGpu, 0.3, {5}}, {kSlowNetwork, 2, plan.ranks_on(0)}};
    expect_equal(plan);
  }
}

TEST(Equality, OfSpoiltAndLostRecords) {
  for (const sim::Mishap mishap : {sim::Mishap::kRingOverrun, sim::Mishap::kStaleStamps, sim::Mishap::kDropped})
    expect_equal({.tensor = 2, .data = 3, .pipeline = 2, .idle_gap = 300 * sim::kSec, .mishap = mishap});
}

TEST(Equality, OfAHangARotatedRunAndAProbe) {
  expect_equal({.absent_rank = 5});
  expect_equal({.steps = 300, .piece = 40 * kMs, .phc = true, .probe = true, .max_size = 128 << 10});
}

TEST(Equality, OfSomeRanksAndSomeTime) {
  Options options{.from = 100 * kMillisecond, .to = 400 * kMillisecond, .ranks = std::vector<bool>(16)};
  options.ranks[3] = options.ranks[12] = true;
  expect_equal({.tensor = 2, .steps = 60, .faults = {{kLateHost, 1 * kMs, {6}}}}, options);
}

// More operations than a segment holds, within the time that a record may lag.
TEST(Equality, OfACrowdedRunWhoseFaultIsStillFound) {
  const sim::Scratch scratch;
  sim::simulate({.tensor = 4,
                 .data = 16,
                 .gpus_per_host = 4,
                 .steps = 700,
                 .piece = 50 * kUs,
                 .tree = true,
                 .faults = {{kLateGpu, 200 * kUs, {21}}}},
                scratch.path());
  expect_equal_in(scratch.path());
  int crowded = 0;
  const Report report = analyse(*open_job({scratch.path()}, "").source, {},
                                [&](const Segment& segment, const Alignment&) { crowded += segment.crowded ? 1 : 0; });
  EXPECT_GE(crowded, 2);
  EXPECT_EQ(report.measured, 700U * (8 * 16 + 4 + 1));
  EXPECT_EQ(verdict(report), "arrival_jitter device 21 gpu");
}

// These have the records that the simulator does not make.
TEST(Equality, OfEveryStoredTrace) {
  int folders = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(NCCL_SKEW_FIXTURES)) {
    if (!exists(entry.path() / "values.json") || entry.path().filename().string().starts_with("every-field"))
      continue;  // those are no jobs
    SCOPED_TRACE(entry.path());
    expect_equal_in(entry.path());
    ++folders;
  }
  EXPECT_GT(folders, 0);
}

TEST(Equality, OfOneHost) {
  expect_equal({.tensor = 2, .data = 4, .gpus_per_host = 8, .steps = 300, .faults = {{kLateGpu, 5 * kMs, {3}}}});
}

TEST(Stages, AFailureOnEitherThreadIsPassedOn) {
  const sim::Scratch scratch;
  sim::simulate({.steps = 200, .piece = 30 * kMs}, scratch.path());
  set_thread_count(64);
  const auto failure_of = [&](const Options& options, const SegmentObserver& observer) -> std::string {
    try {
      analyse(*open_job({scratch.path()}, "").source, options, observer);
    } catch (const Error& error) {
      return error.what();
    }
    return "none";
  };
  EXPECT_EQ(failure_of({}, [](auto&, auto&) { throw Error("the disk is full"); }), "the disk is full");
  std::atomic<bool> cancelled = false;
  EXPECT_EQ(failure_of({.cancelled = &cancelled}, [&](auto&, auto&) { cancelled = true; }), "cancelled");
}

TEST(Reading, ATraceThatEndsEarlyHoldsNoOperationBack) {
  const sim::Scratch scratch;
  sim::simulate({.steps = 200, .piece = 30 * kMs}, scratch.path());
  const std::filesystem::path cut = std::filesystem::path(scratch.path()) / "rank3-1.skew";
  std::filesystem::resize_file(cut, std::filesystem::file_size(cut) / 4);
  const OpenedJob opened = open_job({scratch.path()}, "");
  Workers alone;
  const Shard shard(opened.source->job(), alone);
  const Options options;
  Nanos analysed_to = 0;
  Analysis analysis(shard, options, [&](const Layout& layout, const Alignment&) { analysed_to = span_of(layout).end; });
  Nanos read_to = 0;
  while (const auto reached = opened.source->advance(analysis.origins(), analysis.intake(), analysis.evidence()))
    analysis.digest(read_to = *reached, opened.source->capabilities());
  EXPECT_GT(read_to, 60 * kSecond);
  EXPECT_GT(analysed_to, read_to - 30 * kSecond);
}

}  // namespace
}  // namespace nccl_skew::scenario
