// Per-thread, lock-free queues from NCCL's threads to the writer.
//
// NCCL starts threads for every communicator, and most are nearly idle. So the queues do not own fixed rings: they
// take blocks from one fixed pool as they fill, and the writer gives them back. When none is left, events are
// dropped and counted.
#pragma once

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
    std::uint32_t filled = 0;  // set before `next` is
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
      std::byte* const at = cursor_.load(std::memory_order_relaxed);
      if (end_ - at < static_cast<std::ptrdiff_t>(sizeof event)) [[unlikely]] {
        return false;
      }
      std::memcpy(at, &event, sizeof event);
      cursor_.store(at + sizeof event, std::memory_order_release);
      return true;
    }
    // Fetches the room for the events after next, which the writer's core had last.
    void warm() const {
      const auto cursor = reinterpret_cast<std::uintptr_t>(cursor_.load(std::memory_order_relaxed));
      for (std::uintptr_t ahead = 256; ahead <= 512; ahead += 64) {
#ifdef __x86_64__
        asm("prefetchw (%0)" : : "r"(cursor + ahead));  // which the builtin gives only with -mprfchw
#else
        __builtin_prefetch(reinterpret_cast<const void*>(cursor + ahead), 1);
#endif
      }
    }
    // The owning thread is ending. The writer frees the queue once it has drained it.
    void release() { state_.store(kReleased, std::memory_order_release); }

   private:
    friend class QueuePool;
    enum State { kFree, kOwned, kReleased };
    bool grow();

    std::atomic<std::byte*> cursor_{nullptr};
    std::byte* end_ = nullptr;
    Block* tail_ = nullptr;
    QueuePool* pool_ = nullptr;
    std::atomic<State> state_{kFree};
    std::atomic<Block*> head_{nullptr};
    std::uint32_t read_ = 0;
  };

  QueuePool();
  ~QueuePool();
  QueuePool(const QueuePool&) = delete;
  QueuePool& operator=(const QueuePool&) = delete;

  // The first free queue from `place` on. Null when kMaxThreads threads hold one.
  Queue* claim(std::size_t place = 0);
  Queue& at(std::size_t place) { return queues_[place]; }

  // For the writer only. Passes runs of whole events, each queue's in order, and returns how many bytes there were.
  // No queue gives more than `blocks`, so that a thread that never pauses cannot starve the others.
  using Consumer = std::function<void(std::span<const std::byte>)>;
  std::size_t drain(const Consumer& consume, std::uint32_t blocks = kBlocks);

 private:
  Block* take_block();
  void give_back(Block* block);
  std::size_t drain(Queue& queue, const Consumer& consume, std::uint32_t blocks);

  Block* blocks_;
  std::atomic<std::uint32_t> untouched_{0};  // blocks from here on have never been used, and cost no memory
  std::atomic<std::uint64_t> free_{0};       // a change count << 32, against ABA, and the top block's index + 1
  std::array<std::atomic<std::uint64_t>, kMaxThreads / 64> claimed_{};  // a bit for each queue
  std::array<Queue, kMaxThreads> queues_;
};

}  // namespace nccl_skew::plugin
