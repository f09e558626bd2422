// NCCL's profiler interface, versions 4 to 7, as far as this plugin reads it. Packages ship no plugin headers,
// so the layouts are declared here and pinned by offset. A rig test compares them with NCCL's own debug information.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nccl_skew::abi {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kInternalError = 3;

// An event's type is one bit, and the activation mask is their union.
enum EventType : std::uint64_t {
  kGroup = 1U << 0,
  kColl = 1U << 1,
  kP2p = 1U << 2,
  kProxyOp = 1U << 3,
  kProxyStep = 1U << 4,
  kKernelCh = 1U << 6,
  kNetPlugin = 1U << 7,
  kGroupApi = 1U << 8,  // from v5
  kCollApi = 1U << 9,
  kP2pApi = 1U << 10,
  kKernelLaunch = 1U << 11,
  kCopyEngineColl = 1U << 12,  // from v6
  kCopyEngineSync = 1U << 13,
  kCopyEngineBatch = 1U << 14,
  kKernelPhase = 1U << 15,  // from v7
};

inline constexpr std::uint64_t kStamps = kKernelCh | kKernelPhase;

// The events that NCCL starts for a mask: those asked for, and those that they hang from.
constexpr std::uint64_t with_ancestors(std::uint64_t mask) {
  const auto add = [&](std::uint64_t children, std::uint64_t parents) { mask |= (mask & children) != 0 ? parents : 0; };
  add(kKernelPhase, kKernelCh);
  add(kNetPlugin, kProxyStep);
  add(kProxyStep, kProxyOp);
  add(kProxyOp | kKernelCh, kColl | kP2p);
  add(kCopyEngineSync | kCopyEngineBatch, kCopyEngineColl);
  add(kColl | kP2p, kGroup);
  add(kColl | kCopyEngineColl, kCollApi);
  add(kP2p, kP2pApi);
  add(kGroup | kCollApi | kP2pApi | kKernelLaunch, kGroupApi);
  return mask;
}

// The events that this plugin asks an interface version for.
constexpr std::uint64_t recorded_events(int version, bool kernel_stamps, bool network) {
  std::uint64_t mask = kGroup | kColl | kP2p;
  if (kernel_stamps) mask |= kKernelCh;
  if (network) mask |= kProxyOp | kProxyStep;
  if (version >= 5) mask |= kGroupApi | kCollApi | kP2pApi | kKernelLaunch;
  if (version >= 6) mask |= kCopyEngineColl;
  if (version >= 7 && kernel_stamps) mask |= kKernelPhase;
  return mask;
}

enum State : int {
  kSendPosted = 9,
  kRecvPosted = 10,
  kRecvArrived = 11,
  kSendReady = 20,
  kKernelChStop = 22,
  kKernelPhaseStop = 31,
};

struct Coll {
  std::uint64_t sequence;
  const char* function;
  const void* input;
  void* output;
  std::size_t count;
  int root;
  const char* datatype;  // a copy-engine collective has the same members up to here
  std::uint8_t channels;
  std::uint8_t warps;
  const char* algorithm;
  const char* protocol;
  void* group;          // from v5
  const char* variant;  // from v7
  bool symmetric;
  std::uint64_t tag;
};

struct P2p {
  const char* function;
  void* buffer;
  const char* datatype;
  std::size_t count;
  int peer;
  std::uint8_t channels;
  void* group;        // from v5
  std::uint64_t tag;  // from v7
};

struct CollCall {
  const char* function;
  std::size_t count;
  const char* datatype;
  int root;
  void* stream;
  bool captured;
};

struct P2pCall {
  const char* function;
  std::size_t count;
  const char* datatype;
  void* stream;
  bool captured;
};

struct ProxyOp {
  int pid;
  std::uint8_t channel;
  int peer;
  int steps;
  int chunk_bytes;
  int is_send;
};

struct KernelCh {
  std::uint8_t channel;
  std::uint64_t timer;
};

struct KernelPhase {
  std::uint8_t channel;
  std::uint8_t phase;
  const char* name;
  std::uint64_t timer;
};

// Later versions only append, so one declaration serves all as long as a member is not read before its version.
// In v4 the type is one byte, and the seven after it are padding.
struct Event {
  union {
    std::uint8_t type_v4;
    std::uint64_t type;
  };
  void* parent;
  int rank;
  union {
    Coll coll;
    P2p p2p;
    CollCall coll_call;
    P2pCall p2p_call;
    ProxyOp proxy_op;
    int step;
    KernelCh kernel;
    KernelPhase phase;
  };
};

// A step's size in bytes, or a GPU stamp.
using StateArgument = std::uint64_t;

using InitV4 = Result(void** context, int* mask, const char* name, std::uint64_t id, int nodes, int size, int rank,
                      void* logger);
using InitV5 = Result(void** context, std::uint64_t id, int* mask, const char* name, int nodes, int size, int rank,
                      void* logger);

template <class Init>
struct Profiler {
  const char* name;
  Init* init;
  Result (*start)(void* context, void** handle, Event* event);
  Result (*stop)(void* handle);
  Result (*record_state)(void* handle, int state, StateArgument* argument);
  Result (*finalize)(void* context);
};

static_assert(offsetof(Event, parent) == 8 && offsetof(Event, rank) == 16 && offsetof(Event, coll) == 24);
static_assert(offsetof(Coll, count) == 32 && offsetof(Coll, datatype) == 48 && offsetof(Coll, channels) == 56);
static_assert(offsetof(Coll, algorithm) == 64 && offsetof(Coll, symmetric) == 96 && offsetof(Coll, tag) == 104);
static_assert(offsetof(P2p, peer) == 32 && offsetof(P2p, channels) == 36 && offsetof(P2p, tag) == 48);
static_assert(offsetof(CollCall, stream) == 32 && offsetof(P2pCall, stream) == 24);
static_assert(offsetof(CollCall, captured) == 40 && offsetof(P2pCall, captured) == 32);
static_assert(offsetof(ProxyOp, peer) == 8 && offsetof(ProxyOp, is_send) == 20);
static_assert(offsetof(KernelCh, timer) == 8 && offsetof(KernelPhase, timer) == 16);
static_assert(sizeof(Event) == 136 && sizeof(Profiler<InitV5>) == 48);

}  // namespace nccl_skew::abi
