// Device memory is plain host memory.
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

#include "gpu/device.h"
#include "gpu/stream.h"

namespace {

struct Heap {
  std::mutex mutex;
  std::map<const char*, rig::Allocation> allocations;
};

Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

cudaError_t allocate(void** address, std::size_t size, cudaMemoryType type) {
  size = std::max<std::size_t>(size, 1);
  *address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*address == MAP_FAILED) return cudaErrorMemoryAllocation;
  const std::lock_guard lock(heap().mutex);
  const auto* base = static_cast<char*>(*address);
  heap().allocations[base] = {base, size, type, rig::current_device()};
  return cudaSuccess;
}

cudaError_t release(void* address) {
  const std::lock_guard lock(heap().mutex);
  const auto node = heap().allocations.extract(static_cast<char*>(address));
  if (node) munmap(address, node.mapped().size);
  return node || address == nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

// NCCL zeroes hundreds of megabytes that it never uses. Dropping those pages is far cheaper.
void fill(void* address, int value, std::size_t size) {
  const std::size_t dropped = value == 0 && rig::allocation_at(address).base == address ? size / 4096 * 4096 : 0;
  if (dropped > 0) madvise(address, dropped, MADV_DONTNEED);
  std::memset(static_cast<char*>(address) + dropped, value, size - dropped);
}

}  // namespace

rig::Allocation rig::allocation_at(const void* address) {
  const std::lock_guard lock(heap().mutex);
  const auto after = heap().allocations.upper_bound(static_cast<const char*>(address));
  if (after == heap().allocations.begin()) return {};
  const Allocation& found = std::prev(after)->second;
  return address < found.base + found.size ? found : Allocation{};
}

RIG_API cudaError_t cudaMalloc(void** address, size_t size) { return allocate(address, size, cudaMemoryTypeDevice); }
RIG_API cudaError_t cudaHostAlloc(void** address, size_t size, unsigned) {
  return allocate(address, size, cudaMemoryTypeHost);
}
RIG_API cudaError_t cudaFree(void* address) { return release(address); }
RIG_API cudaError_t cudaFreeHost(void* address) { return release(address); }
RIG_API cudaError_t cudaHostRegister(void*, size_t, unsigned) { return cudaSuccess; }
RIG_API cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }
RIG_API cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
RIG_API cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return cudaSuccess; }

RIG_API cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  *pool = reinterpret_cast<cudaMemPool_t>(&heap());
  return cudaSuccess;
}

RIG_API cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = size_t{8} << 30;
  return cudaSuccess;
}

RIG_API cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned) {
  *device = host;
  return cudaSuccess;
}

RIG_API cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const rig::Allocation found = rig::allocation_at(address);
  attributes->type = found.type;
  attributes->device = found.device;
  attributes->devicePointer = attributes->hostPointer = const_cast<void*>(address);
  return cudaSuccess;
}

RIG_API cudaError_t cudaMemset(void* address, int value, size_t size) {
  fill(address, value, size);
  return cudaSuccess;
}

RIG_API cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  std::memmove(to, from, size);
  return cudaSuccess;
}

RIG_API cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
  rig::enqueue(stream, [=] { fill(address, value, size); });
  return cudaSuccess;
}

RIG_API cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  if (rig::allocation_at(from).base != nullptr) {
    rig::enqueue(stream, [=] { std::memmove(to, from, size); });
  } else {  // a pageable source is staged before the call returns, and NCCL relies on that
    rig::enqueue(stream, [to, copy = std::string(static_cast<const char*>(from), size)] {
      copy.copy(static_cast<char*>(to), copy.size());
    });
  }
  return rig::allocation_at(to).base != nullptr ? cudaSuccess : cudaStreamSynchronize(stream);
}
