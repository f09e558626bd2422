#include "memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace nccl_skew {
namespace {

constexpr int kLargestFromHeap = 32 << 20;  // the most that glibc allows
constexpr int kHeapBytes = 64 << 20;        // of one of a thread's heaps

}  // namespace

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  mallopt(M_TOP_PAD, kHeapBytes);
}

void return_freed_memory() { malloc_trim(0); }

// The advice stays with the heap after the blocks are freed.
void prefer_huge_pages(std::size_t bytes) {
  constexpr std::size_t kBlock = kHeapBytes / 3 - 4096;
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  std::vector<void*> blocks;
  blocks.reserve(bytes / kBlock);
  while (blocks.size() < bytes / kBlock) blocks.push_back(std::malloc(kBlock));
  for (void* block : blocks) {
    if (block != nullptr)
      madvise(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(block) / page * page), kBlock + page,
              MADV_HUGEPAGE);
  }
  for (void* block : blocks) std::free(block);
}

}  // namespace nccl_skew
