// The symbols that NCCL looks for. It takes the highest version that it knows.
#include "process/log.h"
#include "profiler/callbacks.h"
#include "profiler/lifetime.h"

namespace nccl_skew::plugin {
namespace {

abi::Result init_v4(void** context, int* mask, const char* name, std::uint64_t id, int nodes, int size, int rank,
                    void* logger) {
  return open_communicator(4, {id, name, nodes, size, rank, logger}, context, mask);
}

template <int kVersion>
abi::Result init(void** context, std::uint64_t id, int* mask, const char* name, int nodes, int size, int rank,
                 void* logger) {
  return open_communicator(kVersion, {id, name, nodes, size, rank, logger}, context, mask);
}

template <int kVersion>
constexpr abi::Profiler<abi::InitV5> profiler() {
  return {kProfilerName, init<kVersion>, start_event<kVersion>, stop_event, record_state, close_communicator};
}

// Versions 1 to 3 have no GPU stamps. They are offered only to say so, and ask for no events.
using InitV1 = abi::Result(void** context, int* mask);
abi::Result init_too_old(void** context, int* mask) {
  warn_once("this NCCL is older than 2.27 and gives no GPU stamps, so nothing is recorded");
  *context = nullptr;
  *mask = 0;
  return abi::kSuccess;
}
constexpr abi::Profiler<InitV1> kTooOld{kProfilerName, init_too_old, start_event<4>,
                                        stop_event,    record_state, close_communicator};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
constinit abi::Profiler<InitV1> ncclProfiler_v1 = kTooOld;
constinit abi::Profiler<InitV1> ncclProfiler_v2 = kTooOld;
constinit abi::Profiler<InitV1> ncclProfiler_v3 = kTooOld;
constinit abi::Profiler<abi::InitV4> ncclProfiler_v4{kProfilerName, init_v4,      start_event<4>,
                                                     stop_event,    record_state, close_communicator};
constinit abi::Profiler<abi::InitV5> ncclProfiler_v5 = profiler<5>();
constinit abi::Profiler<abi::InitV5> ncclProfiler_v6 = profiler<6>();
constinit abi::Profiler<abi::InitV5> ncclProfiler_v7 = profiler<7>();

// The job's own way in.
int ncclSkewMark_v1(int kind, const char* name, std::int64_t step) { return mark(kind, name, step); }
}
#pragma GCC visibility pop

}  // namespace nccl_skew::plugin
