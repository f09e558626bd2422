// A job that brings its own spdlog, fmt and libstdc++, with the old layout of std::string, and offers all their symbols
// to every library. It also replaces the allocator, to see who uses it: plugin-host PLUGIN.so
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cstdlib>

#include "replay/replay.h"

extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* __libc_calloc(std::size_t count, std::size_t size);
extern "C" void* __libc_realloc(void* old, std::size_t size);

namespace {
thread_local long t_allocations = 0;
}

extern "C" void* malloc(std::size_t size) noexcept {
  ++t_allocations;
  return __libc_malloc(size);
}
extern "C" void* calloc(std::size_t count, std::size_t size) noexcept {
  ++t_allocations;
  return __libc_calloc(count, size);
}
extern "C" void* realloc(void* old, std::size_t size) noexcept {
  ++t_allocations;
  return __libc_realloc(old, size);
}

int main(int argc, char** argv) {
  using namespace nccl_skew;
  if (argc != 2) return 2;
  spdlog::set_pattern("host: %v");
  spdlog::info("before");
  int mask = 0;
  {
    bench::Replay replay(bench::load_plugin(argv[1]), &mask, {4, 3}, 1, 10);
    const std::uint64_t events = abi::with_ancestors(static_cast<unsigned>(mask));
    long allocations = 0;
    for (int burst = 0; burst < 20; ++burst) {
      replay.prepare(1'000'000 * (burst + 1ULL), 50'000);
      const long before = t_allocations;
      replay.launch(events);
      replay.progress(events);
      if (burst > 0) allocations += t_allocations - before;
    }
    spdlog::info("{} allocations in callbacks, {} elsewhere", allocations, t_allocations > 0 ? "some" : "none");
  }
  try {
    throw std::runtime_error("after");
  } catch (const std::exception& error) {
    spdlog::info(error.what());
  }
}
