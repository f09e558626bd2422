// Live analysis on several threads, and of jobs that make communicators as they run.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "collect/playback.h"
#include "nccl_skew/trace/stream_writer.h"
#include "outputs/json/json.h"

namespace nccl_skew::live {
namespace {

using sim::kMs;
using enum sim::FaultType;

// How many findings began, and the last view. When a line is logged depends on how long a conclusion takes.
std::string watched(const std::function<void(Playback&)>& add, std::size_t threads) {
  Playback playback({.window = 10 * kSecond, .threads = threads, .ranks_per_thread = 1}, 1);
  add(playback);
  playback.play();
  const collect::JobView view = *playback.overview().jobs.at(0);
  std::ostringstream out;
  write_json(out, view.window);
  std::uint64_t messages = 0;
  for (const LinkRow& link : view.links) messages += link.jitter.count();
  return fmt::format("{} began\n{} {} {} {}", playback.times_of("BEGIN").size(), out.str(), view.totals.collectives,
                     as_real(view.totals.waits.arrival_jitter), messages);
}

TEST(LiveThreads, SayWhatOneThreadSays) {
  const std::vector<sim::Plan> plans{
      {.tensor = 2, .data = 6, .steps = 90, .piece = 15 * kMs, .tree = true, .faults = {{kLateGpu, 5 * kMs, {9}}}},
      {.steps = 150, .piece = 15 * kMs, .faults = {{kSlowLink, 1 * kMs, {}, {{2, 4, 0}}, 60}}},
      {.data = 4,
       .pipeline = 2,
       .steps = 40,
       .piece = 30 * kMs,
       .experts = true,
       .faults = {{kLateHost, 9 * kMs, {6}}}}};
  for (const sim::Plan& plan : plans) {
    const auto add = [&](Playback& playback) { playback.add(plan); };
    const std::string alone = watched(add, 1);
    EXPECT_FALSE(alone.starts_with("0 began"));
    EXPECT_EQ(watched(add, 3), alone);
  }
}

// Rewrites a trace so that each communicator is made anew for every so many of its collectives.
void renew_communicators(const std::filesystem::path& path, std::uint64_t every) {
  const std::vector<std::string> chunks = chunks_in(path);
  std::ofstream file(path, std::ios::binary);
  trace::StreamWriter out(trace::parse_header(chunks.front()).stream,
                          [&](trace::Section, const std::string& chunk) { return bool(file << chunk); });
  std::map<std::uint32_t, trace::Communicator> made;
  for (const std::string& chunk : chunks) {
    out.set_time(trace::parse_header(chunk).end);
    trace::decode_chunk(chunk, [&](trace::Record& record) {
      if (const auto* communicator = std::get_if<trace::Communicator>(&record))
        made[communicator->index] = *communicator;
      if (auto* operation = std::get_if<trace::Operation>(&record)) {
        const auto turn = static_cast<std::uint32_t>(operation->sequence / every);
        trace::Communicator renewed = made.at(operation->communicator);
        renewed.index += 100 * turn;
        renewed.id += turn;
        renewed.created = operation->called;
        if (made.emplace(renewed.index, renewed).second) out.add(renewed);
        operation->communicator = renewed.index;
        operation->sequence %= every;
      }
      out.add(record);
    });
    out.flush();
  }
}

TEST(LiveCommunicators, ANewOneKeepsTheWindowAndLosesNoCollective) {
  const sim::Scratch scratch;
  const sim::Plan plan{.steps = 200, .piece = 15 * kMs, .faults = {{kLateGpu, 5 * kMs, {3}}}};
  sim::simulate(plan, scratch.path());
  Playback steady;
  steady.add_traces(scratch.path());
  steady.play();
  for (const auto& path : traces_under(scratch.path())) renew_communicators(path, 40);

  // The second rank's word comes after the others' has been acted on.
  for (const Nanos delay : {Nanos{0}, 1500 * kMillisecond}) {
    const auto add = [&](Playback& playback) {
      playback.add_traces(scratch.path(), [&](std::size_t file, Nanos time) { return time + (file == 1 ? delay : 0); });
    };
    Playback playback;
    add(playback);
    playback.play();
    const collect::JobView view = *playback.overview().jobs.at(0);
    const Report before = steady.overview().jobs.at(0)->window;
    EXPECT_GT(view.window.job.communicators.size(), 4 * before.job.communicators.size());
    EXPECT_EQ(view.window.collectives, before.collectives);
    EXPECT_EQ(view.totals.incomplete, 0U);
    EXPECT_EQ(playback.times_of("BEGIN arrival_jitter:device:3").size(), 1U) << playback.log();
    EXPECT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
    EXPECT_EQ(watched(add, 4), watched(add, 1));
  }
}

class Renumbering : public testing::Test {
 protected:
  Renumbering() : identities_(2) {
    for (int rank = 0; rank < 2; ++rank) {
      identities_[rank] = {std::uint64_t(rank), {.host = "node" + std::to_string(rank), .launcher_rank = rank}};
      join(rank, 0, 10);
    }
    running_ = catalog_jobs(identities_).front();
  }
  void join(int rank, std::uint32_t index, std::uint64_t id) {
    identities_[rank].take(trace::Communicator{index, id, "", rank, 2, 2, 0, {kSecond}});
  }
  // Each communicator's id and how many members it has.
  std::string follow() {
    const auto renumbered = collect::renumber_as(running_, catalog_jobs(identities_).front());
    if (!renumbered) return "afresh";
    running_ = *renumbered;
    std::string text;
    for (const Communicator& c : running_.job.communicators)
      text += fmt::format("{}{}:{} ", c.forming ? "forming " : "", c.id, c.present);
    return text;
  }

  std::vector<Identity> identities_;
  RecordedJob running_;
};

TEST_F(Renumbering, KeepsPlacesThroughLateMembersAndRendezvous) {
  join(0, 5, 50);
  EXPECT_EQ(follow(), "10:2 50:1 ");
  identities_[1].take(trace::Rendezvous{.index = 1, .id = 70, .rank = 1, .size = 2, .began = {kSecond}});
  EXPECT_EQ(follow(), "10:2 50:1 forming 70:2 ");
  identities_[1].take(trace::Rendezvous{.index = 1, .met = true});
  join(1, 2, 20);
  join(1, 5, 50);
  EXPECT_EQ(follow(), "10:2 50:2 20:1 ");
  EXPECT_EQ(running_.streams[1].memberships.at(2).communicator, 2U);
}

TEST_F(Renumbering, GivesUpForANewRank) {
  identities_.push_back({2, {.host = "node2", .launcher_rank = 2}});
  identities_[2].take(trace::Communicator{0, 30, "", 1, 2, 2, 0, {kSecond}});
  join(0, 1, 30);
  EXPECT_EQ(follow(), "afresh");
}

TEST_F(Renumbering, GivesUpWhenMostAreForgotten) {
  std::string last;
  std::uint32_t index = 1;
  for (; last != "afresh" && index < 10; ++index, last = follow()) {
    for (int rank = 0; rank < 2; ++rank) {
      if (index > 1) identities_[rank].communicators.erase(index - 1);
      join(rank, index, 100 + index);
    }
  }
  EXPECT_EQ(index, 6U);
}

}  // namespace
}  // namespace nccl_skew::live
