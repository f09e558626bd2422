// Collectors that share a job.
#include <gtest/gtest.h>

#include <random>

#include "collect/playback.h"

namespace nccl_skew::live {
namespace {

using collect::Arrival;
using collect::Lending;
using collect::Request;
using sim::kMs;
using enum sim::FaultType;

const sim::Plan kLateSix{.steps = 260, .piece = 15 * kMs, .faults = {{kLateGpu, 5 * kMs, {6}}}};

TEST(Sharing, TheCollectorOfRankZeroNamesACulpritBehindAnother) {
  Playback alone;
  alone.add(kLateSix);
  alone.play();
  std::mt19937 random(1);
  for (int round = 0; round < 6; ++round) {
    Playback playback({}, 3);
    std::vector<std::size_t> homes(8);
    std::vector<Nanos> first_heard(8);
    for (std::size_t& home : homes) home = random() % 3;
    for (Nanos& time : first_heard) time = static_cast<Nanos>(random() % 1500) * kMillisecond;
    homes[6] = (homes[0] + 1) % 3;
    playback.home = [&](std::size_t file) { return homes[file]; };
    playback.add(kLateSix, [&](std::size_t file, Nanos time) { return std::max(time, first_heard[file]); });
    playback.play();
    const std::string leader = "c" + std::to_string(homes[0]);
    EXPECT_EQ(playback.times_of(leader + " job sim1: BEGIN arrival_jitter:device:6").size(), 1U) << playback.log();
    EXPECT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
    EXPECT_FALSE(playback.times_of("job sim1: the collector on " + leader).empty()) << playback.log();
    for (std::size_t site = 0; site < 3; ++site)
      EXPECT_EQ(playback.overview(site).jobs.size(), site == homes[0] ? 1U : 0U) << playback.log();
    const collect::JobTotals totals = playback.overview(homes[0]).jobs.at(0)->totals;
    EXPECT_EQ(totals.incomplete, 0U);
    EXPECT_GT(totals.collectives, alone.overview().jobs.at(0)->totals.collectives * 9 / 10);
  }
}

TEST(Sharing, AJobThatIsWholeStaysWhereItIs) {
  Playback playback({}, 2);
  playback.add({.seed = 1, .steps = 60, .piece = 15 * kMs});
  playback.home = [](std::size_t) { return 1; };
  playback.add({.seed = 2, .steps = 60, .piece = 15 * kMs});
  playback.play();
  EXPECT_EQ(playback.times_of("c0 job sim1: ended").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("c1 job sim2: ended").size(), 1U) << playback.log();
  EXPECT_TRUE(playback.times_of("the collector on").empty()) << playback.log();
}

TEST(Sharing, AfterACutBetweenCollectorsNobodyInnocentIsBlamedAndTheJobIsJoinedAgain) {
  for (const Nanos cut : {kSecond, 15 * kSecond}) {
    Playback playback({}, 2);
    playback.home = [](std::size_t file) { return file / 4; };
    playback.reaches = [&](auto, auto, Nanos now) { return now < 5 * kSecond || now > 5 * kSecond + cut; };
    playback.add({.steps = 260, .piece = 40 * kMs, .faults = kLateSix.faults});
    std::size_t ranks_at_the_end = 0;
    playback.play([&](const collect::Overview& overview) {
      if (!overview.jobs.empty()) ranks_at_the_end = overview.jobs[0]->window.job.ranks.size();
    });
    EXPECT_EQ(ranks_at_the_end, 8U);
    EXPECT_TRUE(playback.overview(1).jobs.empty()) << playback.log();
    const std::size_t fair = playback.times_of("BEGIN arrival_jitter:device:6").size() +
                             playback.times_of("BEGIN arrival_jitter:unseen").size();
    EXPECT_EQ(playback.times_of("BEGIN").size(), fair) << playback.log();
    EXPECT_FALSE(playback.times_of("device:6: rank 6 on node3 kept 7 ranks waiting").empty()) << playback.log();
  }
}

TEST(Sharing, ACollectorThatNobodyAsksAnalysesItsOwnPart) {
  Playback playback({}, 2);
  playback.home = [](std::size_t file) { return file / 4; };
  playback.reaches = [](std::size_t from, auto, auto) { return from == 1; };
  playback.add(kLateSix);
  playback.play();
  EXPECT_EQ(playback.times_of("started, with 4 ranks").size(), 2U) << playback.log();
}

TEST(Loans, EndWhenTheBorrowerIsSilentOrFarBehind) {
  Lending lending(1);
  const auto ask = [&](std::uint64_t loan, bool first, Nanos now) {
    return lending.answer(encode(Request{{2, "other"}, loan, first}), now);
  };
  ask(7, true, 0);
  ask(8, true, 0);
  lending.post(7, {Arrival::kClosed, 5});
  EXPECT_EQ(collect::decode_arrivals(ask(7, false, kSecond)), (std::vector<Arrival>{{Arrival::kClosed, 5}}));
  EXPECT_EQ(lending.take_requests(Lending::kSilence + 1).size(), 1U);
  EXPECT_THROW(ask(8, false, Lending::kSilence + 1), wire::WireError);
  const Arrival large{Arrival::kChunk, 5, std::string(Lending::kMaxWaitingBytes / 16, 'x')};
  for (int i = 0; i < 16; ++i) lending.post(7, large);
  EXPECT_THROW(ask(7, false, Lending::kSilence + 1), wire::WireError);
}

TEST(PeerMessages, ComeBackWholeAndDamagedOnesAreRefused) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    Request request{{random(), std::string(random() % 40, 'n')}, random() | 1, round % 2 == 0};
    for (auto count = random() % 5; count > 0; --count) request.claims.push_back({random(), {random(), random()}});
    for (auto count = random() % 3; count > 0; --count)
      request.moves.push_back({random(), {static_cast<std::uint16_t>(random()), count == 1}});
    const std::string question = encode(request);
    EXPECT_EQ(encode(collect::decode_request(question)), question);
    EXPECT_EQ(collect::decode_request(question).claims, request.claims);
    EXPECT_THROW(collect::decode_request(question.substr(0, random() % question.size())), wire::WireError);

    const std::uint64_t stream = random();
    const Arrival arrival{Arrival::kChunk, stream,
                          trace::ChunkPacker().pack({.stream = stream}, std::string(random() % 99, 'r'))};
    std::string answer;
    append(arrival, answer);
    EXPECT_EQ(collect::decode_arrivals(answer), std::vector{arrival});
    answer[1 + random() % (answer.size() - 1)] ^= static_cast<char>(1 << random() % 8);
    EXPECT_THROW(collect::decode_arrivals(answer), wire::WireError);
  }
}

}  // namespace
}  // namespace nccl_skew::live
