// Somebody else's profiler plugin, for interface version WITNESS_VERSION. Like real ones, it hands out addresses and
// follows them. When its last communicator ends it prints what it saw. WITNESS_MASK is what it asks for; after its
// first collective, WITNESS_LATER_MASK is.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "abi/profiler.h"

namespace {

using namespace nccl_skew::abi;

struct Seen {
  std::uint64_t type;
  std::string name;
};

struct Tally {
  int starts = 0;
  int stops = 0;
  std::set<int> states;
};

std::mutex g_mutex;
std::map<const void*, Seen> g_alive;  // contexts have type 0
std::map<std::string, Tally> g_tallies;
std::uintptr_t g_last_address = 0x1000;
int g_contexts = 0;
int* g_mask = nullptr;

void* remember(Seen seen) {
  void* address = reinterpret_cast<void*>(g_last_address += 8);
  g_alive[address] = std::move(seen);
  return address;
}

// Another plugin would crash here.
const Seen& follow(const void* address) {
  const auto found = g_alive.find(address);
  if (found != g_alive.end()) return found->second;
  std::fprintf(stderr, "witness: %p is not mine\n", address);
  std::abort();
}

std::string type_of(const void* handle) { return handle != nullptr ? std::to_string(follow(handle).type) : "none"; }

void ask(const char* variable) {
  if (const char* mask = std::getenv(variable))
    __atomic_store_n(g_mask, static_cast<int>(std::strtol(mask, nullptr, 0)), __ATOMIC_RELAXED);
}

Result init(void** context, std::uint64_t, int* mask, const char*, int, int size, int rank, void*) {
  if (std::getenv("WITNESS_FAILS") != nullptr) return kInternalError;
  const std::lock_guard lock(g_mutex);
  g_mask = mask;
  ask("WITNESS_MASK");
  ++g_contexts;
  ++g_tallies["rank " + std::to_string(rank) + " of " + std::to_string(size)].starts;
  *context = remember({});
  return kSuccess;
}

[[maybe_unused]] Result init_v4(void** context, int* mask, const char* name, std::uint64_t id, int nodes, int size,
                                int rank, void* logger) {
  return init(context, id, mask, name, nodes, size, rank, logger);
}

Result start(void* context, void** handle, Event* event) {
  const std::lock_guard lock(g_mutex);
  const std::uint64_t type = WITNESS_VERSION == 4 ? event->type_v4 : event->type;
  const bool foreign = type == kProxyOp && event->proxy_op.pid != getpid();
  if (follow(context).type != 0) std::abort();
  std::string name = std::to_string(type) + " under " + (foreign ? "foreign" : type_of(event->parent));
  if (WITNESS_VERSION > 4 && type == kColl) name += " in " + type_of(event->coll.group);
  if (WITNESS_VERSION > 4 && type == kP2p) name += " in " + type_of(event->p2p.group);
  if (type == kColl) ask("WITNESS_LATER_MASK");
  ++g_tallies[name].starts;
  *handle = remember({type, name});
  return kSuccess;
}

Result stop(void* handle) {
  const std::lock_guard lock(g_mutex);
  const Seen& seen = follow(handle);
  ++g_tallies[seen.name].stops;
  if ((seen.type & (kKernelCh | kProxyOp | kProxyStep)) != 0) g_alive.erase(handle);
  return kSuccess;
}

Result record_state(void* handle, int state, StateArgument*) {
  const std::lock_guard lock(g_mutex);
  g_tallies[follow(handle).name].states.insert(state);
  return kSuccess;
}

Result finalize(void* context) {
  const std::lock_guard lock(g_mutex);
  follow(context);
  g_alive.erase(context);
  if (--g_contexts > 0) return kSuccess;
  for (const auto& [name, tally] : g_tallies) {
    std::string states;
    for (const int state : tally.states) states += " " + std::to_string(state);
    std::fprintf(stderr, "witness: %s: %d started, %d stopped;%s\n", name.c_str(), tally.starts, tally.stops,
                 states.c_str());
  }
  g_tallies.clear();
  g_alive.clear();
  return kSuccess;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
#if WITNESS_VERSION == 4
constinit Profiler<InitV4> ncclProfiler_v4{"witness", init_v4, start, stop, record_state, finalize};
#else
constinit Profiler<InitV5> ncclProfiler_v5{"witness", init, start, stop, record_state, finalize};
#endif
}
#pragma GCC visibility pop
