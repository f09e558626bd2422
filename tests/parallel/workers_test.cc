#include "parallel/workers.h"

#include <gtest/gtest.h>

#include <map>

#include "parallel/pool.h"
#include "parallel/processes.h"
#include "parallel/time_weights.h"

namespace nccl_skew {
namespace {

// Three processes, with one, two and three threads.
void run_on_six(const std::function<void(Workers&)>& work) {
  run_as_processes(3, [&](Transport& transport) { WorkerPool(transport.me() + 1, &transport).run(work); });
}

TEST(Workers, EveryMemberGetsWhatEachSentIt) {
  struct Letter {
    std::string text;
    std::optional<std::vector<int>> numbers;
    std::map<std::string, std::variant<int, std::string>> notes;

    bool operator==(const Letter&) const = default;
  };
  const auto letter = [](std::size_t from, std::size_t to) {
    Letter made{std::string(from * 1000, 'x'), std::nullopt, {{"from", int(from)}, {"to", std::to_string(to)}}};
    if (to % 2 == 0) made.numbers = std::vector<int>(to, 7);
    return made;
  };
  run_on_six([&](Workers& workers) {
    ASSERT_EQ(workers.size(), 6U);
    std::vector<Letter> outgoing;
    for (std::size_t to = 0; to < workers.size(); ++to) outgoing.push_back(letter(workers.me(), to));
    const std::vector<Letter> incoming = workers.exchange(outgoing);
    for (std::size_t from = 0; from < workers.size(); ++from) EXPECT_TRUE(incoming[from] == letter(from, workers.me()));
  });
}

TEST(Workers, AMemberThatFailsStopsTheOthers) {
  const auto work = [](Workers& workers) {
    for (int round = 0; round < 1000 || workers.me() != 2; ++round) workers.any(true);
    throw Error("the disk is gone");
  };
  EXPECT_THROW(WorkerPool(4).run(work), Error);
}

TEST(Workers, APoolAnswersFromEveryMembersValues) {
  run_on_six([](Workers& workers) {
    Pool<std::size_t> pool;
    for (std::uint64_t key = 0; key <= workers.me(); ++key) pool.add(key, workers.me());
    const Index nobodys = pool.ask(99);
    const auto sums = pool.settle(workers, [](std::uint64_t, const auto& all) {
      return std::accumulate(all.begin(), all.end(), std::size_t{0});
    });
    for (std::uint64_t key = 0; key <= workers.me(); ++key) EXPECT_EQ(sums[pool.find(key)], 15 - key * (key - 1) / 2);
    EXPECT_EQ(sums[nobodys], 0U);
  });
}

TEST(Workers, QuantilesOfTimeAreExact) {
  run_on_six([](Workers& workers) {
    TimeWeights weights;
    for (Nanos i = 0; i < 100; ++i) weights.add((6 * i + Nanos(workers.me())) * 1'000'003, 2);
    const std::vector<Nanos> expected{1, 1'000'004, 299 * Nanos{1'000'003} + 1, 60 * kSecond};
    EXPECT_EQ(weights.reaching(workers, {1, 3, 600, 1201}, 0, 60 * kSecond), expected);
  });
}

}  // namespace
}  // namespace nccl_skew
