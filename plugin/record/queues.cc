#include "record/queues.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

namespace nccl_skew::plugin {
namespace {

constexpr std::size_t kPoolBytes = QueuePool::kBlocks * sizeof(QueuePool::Block);

// The blocks that a job of any pace uses are one huge page where the kernel has one. They are touched here, so that no
// callback waits for a page fault.
void* map_pool() {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* mapped = mmap(nullptr, kPoolBytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
  char* pool = static_cast<char*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(pool + kPoolBytes, kHugePage - skipped);
  madvise(pool, kPoolBytes, MADV_DONTFORK);  // or after each fork every page would be copied inside a callback
  madvise(pool, kHugePage, MADV_HUGEPAGE);
  std::memset(pool, 0, kHugePage);
  return pool;
}

std::uint64_t with_top(std::uint64_t old, std::uint32_t top) { return ((old >> 32) + 1) << 32 | top; }

}  // namespace

QueuePool::QueuePool() : blocks_(static_cast<Block*>(map_pool())) {
  for (Queue& queue : queues_) queue.pool_ = this;
}

QueuePool::~QueuePool() { munmap(blocks_, kPoolBytes); }

QueuePool::Queue* QueuePool::claim(std::size_t place) {
  for (std::size_t tried = 0; tried < kMaxThreads; ++tried) {
    const std::size_t i = (place + tried) % kMaxThreads;
    auto expected = Queue::kFree;
    if (queues_[i].state_ != expected || !queues_[i].state_.compare_exchange_strong(expected, Queue::kOwned)) continue;
    claimed_[i / 64] |= std::uint64_t{1} << i % 64;
    return &queues_[i];
  }
  return nullptr;
}

QueuePool::Block* QueuePool::take_block() {
  for (std::uint64_t old = free_.load(); static_cast<std::uint32_t>(old) != 0;) {
    Block* block = &blocks_[static_cast<std::uint32_t>(old) - 1];
    if (free_.compare_exchange_weak(old, with_top(old, block->next_free.load()))) return block;
  }
  for (std::uint32_t index = untouched_.load(); index < kBlocks;) {
    if (untouched_.compare_exchange_weak(index, index + 1)) return new (&blocks_[index]) Block;
  }
  return nullptr;
}

void QueuePool::give_back(Block* block) {
  block->next.store(nullptr, std::memory_order_relaxed);
  std::uint64_t old = free_.load();
  do {
    block->next_free.store(static_cast<std::uint32_t>(old));
  } while (!free_.compare_exchange_weak(old, with_top(old, static_cast<std::uint32_t>(block - blocks_) + 1)));
}

bool QueuePool::Queue::grow() {
  Block* block = pool_->take_block();
  if (block == nullptr) return false;
  if (tail_ != nullptr) tail_->filled = static_cast<std::uint32_t>(cursor_.load() - tail_->bytes);
  (tail_ != nullptr ? tail_->next : head_).store(block, std::memory_order_release);
  __builtin_prefetch(&pool_->blocks_[std::max(static_cast<std::uint32_t>(pool_->free_.load()), 1U) - 1]);  // the next
  tail_ = block;
  end_ = block->bytes + kBlockBytes;
  cursor_.store(block->bytes, std::memory_order_release);
  return true;
}

std::size_t QueuePool::drain(Queue& queue, const Consumer& consume, std::uint32_t blocks) {
  const bool released = queue.state_.load(std::memory_order_acquire) == Queue::kReleased;
  std::size_t total = 0;
  Block* block = queue.head_.load(std::memory_order_acquire);
  for (std::uint32_t turn = 0; block != nullptr && turn < blocks; ++turn) {
    const std::byte* cursor = queue.cursor_.load(std::memory_order_acquire);  // first: until `next` is set, it is ours
    Block* next = block->next.load(std::memory_order_acquire);
    // A block is linked in before the cursor moves to it.
    const bool within = cursor >= block->bytes && cursor <= block->bytes + kBlockBytes;
    const auto filled = next != nullptr ? block->filled
                        : within        ? static_cast<std::uint32_t>(cursor - block->bytes)
                                        : 0;
    if (filled > queue.read_) consume({block->bytes + queue.read_, filled - queue.read_});
    total += filled - queue.read_;
    queue.read_ = filled;
    if (next == nullptr && !released) break;
    give_back(block);
    queue.read_ = 0;
    queue.head_.store(block = next, std::memory_order_relaxed);
  }
  if (released && block == nullptr) {
    queue.tail_ = nullptr;
    queue.cursor_ = queue.end_ = nullptr;
    const auto place = static_cast<std::size_t>(&queue - queues_.data());
    claimed_[place / 64] &= ~(std::uint64_t{1} << place % 64);
    queue.state_.store(Queue::kFree, std::memory_order_release);
  }
  return total;
}

std::size_t QueuePool::drain(const Consumer& consume, std::uint32_t blocks) {
  std::size_t total = 0;
  for (std::size_t word = 0; word < claimed_.size(); ++word) {
    for (std::uint64_t bits = claimed_[word]; bits != 0; bits &= bits - 1)
      total += drain(queues_[64 * word + std::countr_zero(bits)], consume, blocks);
  }
  return total;
}

}  // namespace nccl_skew::plugin
