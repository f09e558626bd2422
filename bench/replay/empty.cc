// A profiler plugin that asks for nccl-skew's events and does nothing with them: what any profiler costs.
// It follows NCCL_SKEW_LEVEL=kernel in leaving out the network's events.
#include <cstdlib>
#include <cstring>

#include "abi/profiler.h"

namespace {

using namespace nccl_skew::abi;

char g_anything;

Result init(void** context, int* mask, int version) {
  const char* level = std::getenv("NCCL_SKEW_LEVEL");
  *mask = static_cast<int>(recorded_events(version, true, level == nullptr || std::strcmp(level, "kernel") != 0));
  *context = &g_anything;
  return kSuccess;
}

Result init_v4(void** context, int* mask, const char*, std::uint64_t, int, int, int, void*) {
  return init(context, mask, 4);
}

template <int kVersion>
Result init_later(void** context, std::uint64_t, int* mask, const char*, int, int, int, void*) {
  return init(context, mask, kVersion);
}

// NCCL goes on to an event's states and its stop only if it has a handle.
Result start(void*, void** handle, Event*) {
  *handle = &g_anything;
  return kSuccess;
}

Result ignore(void*) { return kSuccess; }
Result ignore_state(void*, int, StateArgument*) { return kSuccess; }

template <class Init>
constexpr Profiler<Init> profiler(Init* function) {
  return {"empty", function, start, ignore, ignore_state, ignore};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
constinit auto ncclProfiler_v4 = profiler(init_v4);
constinit auto ncclProfiler_v5 = profiler(init_later<5>);
constinit auto ncclProfiler_v6 = profiler(init_later<6>);
constinit auto ncclProfiler_v7 = profiler(init_later<7>);
}
#pragma GCC visibility pop
