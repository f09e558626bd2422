#include "record/queues.h"

#include <gtest/gtest.h>

#include <thread>

namespace nccl_skew::plugin {
namespace {

struct Numbered {
  std::uint64_t thread;
  std::uint64_t number;
};

TEST(Queues, EveryEventArrivesOnceAndInOrderOrIsRefused) {
  constexpr std::uint64_t kEach = 100'000;
  const auto pool = std::make_unique<QueuePool>();
  std::array<std::uint64_t, 4> accepted{};
  std::array<std::uint64_t, 4> received{};
  std::atomic<std::size_t> done{0};
  std::vector<std::jthread> threads(accepted.size());
  for (std::uint64_t thread = 0; thread < accepted.size(); ++thread) {
    threads[thread] = std::jthread([&, thread] {
      QueuePool::Queue* queue = pool->claim();
      for (std::uint64_t i = 0; i < kEach; ++i)
        accepted[thread] += queue->push(Numbered{thread, accepted[thread]}) ? 1 : 0;
      queue->release();
      ++done;
    });
  }
  bool ordered = true;
  const auto check = [&](std::span<const std::byte> bytes) {
    for (Numbered event{}; !bytes.empty(); bytes = bytes.subspan(sizeof event)) {
      std::memcpy(&event, bytes.data(), sizeof event);
      ordered = event.number == received.at(event.thread)++ && ordered;
    }
  };
  while (done < accepted.size()) pool->drain(check);
  pool->drain(check);
  EXPECT_TRUE(ordered);
  EXPECT_EQ(received, accepted);
}

TEST(Queues, AFullPoolRefusesAndRecovers) {
  const auto pool = std::make_unique<QueuePool>();
  QueuePool::Queue* queue = pool->claim();
  std::size_t held = 0;
  while (queue->push(Numbered{})) held += sizeof(Numbered);
  EXPECT_EQ(held, std::size_t{QueuePool::kBlocks} * QueuePool::kBlockBytes);
  EXPECT_EQ(pool->drain([](auto) {}), held);
  EXPECT_TRUE(queue->push(Numbered{}));
}

TEST(Queues, EndedThreadsGiveTheirQueuesBack) {
  const auto pool = std::make_unique<QueuePool>();
  for (std::size_t i = 0; i < 3 * QueuePool::kMaxThreads; ++i) {
    QueuePool::Queue* queue = pool->claim();
    ASSERT_NE(queue, nullptr);
    ASSERT_TRUE(queue->push(Numbered{}));
    queue->release();
    ASSERT_EQ(pool->drain([](auto) {}), sizeof(Numbered));
  }
}

}  // namespace
}  // namespace nccl_skew::plugin
