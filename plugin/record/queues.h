// Per-thread, lock-free queues from NCCL's threads to the writer.
//
// NCCL starts threads for every communicator, and most are nearly idle. So the queues do not own fixed rings: they
// take blocks from one fixed pool as they fill, and the writer gives them back. When none is left, events are
// dropped and counted.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>

namespace nccl_skew::plugin {

class QueuePool {
 public:
  static constexpr std::uint32_t kBlocks = 1536;
  static constexpr std::uint32_t kBlockBytes = 8 * 1024 - 64;
  static constexpr std::size_t kMaxThreads = 1024;

  struct alignas(64) Block {
    std::atomic<std::uint32_t> filled{0};
    std::atomic<Block*> next{nullptr};
    std::atomic<std::uint32_t> next_free{0};
    alignas(64) std::byte bytes[kBlockBytes];
  };

  class alignas(64) Queue {
   public:
    // For the owning thread only. False when the event had to be dropped.
    template <class Event>
    bool push(const Event& event) {
      return push_if_room(event) || (grow() && push_if_room(event));
    }
    // False when the queue's current block is full.
    template <class Event>
    bool push_if_room(const Event& event) {
      Block* const block = tail_;
      const std::uint32_t at = used_;
      if (at > kBlockBytes - sizeof event) [[unlikely]] {
        return false;
      }
      used_ = at + sizeof event;
      __builtin_prefetch(block->bytes + std::min(at + 256, kBlockBytes - 1), 1);  // the writer's core had it last
      std::memcpy(block->bytes + at, &event, sizeof event);
      block->filled.store(at + sizeof event, std::memory_order_release);
      return true;
    }
    // The owning thread is ending. The writer frees the queue once it has drained it.
    void release() { state_.store(kReleased, std::memory_order_release); }

   private:
    friend class QueuePool;
    enum State { kFree, kOwned, kReleased };
    bool grow();

    QueuePool* pool_ = nullptr;
    Block* tail_ = nullptr;
    std::uint32_t used_ = kBlockBytes;
    std::atomic<State> state_{kFree};
    std::atomic<Block*> head_{nullptr};
    std::uint32_t read_ = 0;
  };

  QueuePool();
  ~QueuePool();
  QueuePool(const QueuePool&) = delete;
  QueuePool& operator=(const QueuePool&) = delete;

  // Null when kMaxThreads threads hold one.
  Queue* claim();
  std::size_t index_of(const Queue& queue) const { return static_cast<std::size_t>(&queue - queues_.data()); }

  // For the writer only. Passes runs of whole events, each queue's in order, and returns how many bytes there were.
  using Consumer = std::function<void(std::span<const std::byte>)>;
  std::size_t drain(const Consumer& consume);

 private:
  Block* take_block();
  void give_back(Block* block);
  std::size_t drain(Queue& queue, const Consumer& consume);

  Block* blocks_;
  std::atomic<std::uint32_t> untouched_{0};  // blocks from here on have never been used, and cost no memory
  std::atomic<std::uint64_t> free_{0};       // a change count << 32, against ABA, and the top block's index + 1
  std::atomic<std::size_t> claimed_{0};
  std::array<Queue, kMaxThreads> queues_;
};

}  // namespace nccl_skew::plugin
