// NCCL tells a profiler of a communicator only once all its ranks have met. When this library is preloaded, the calls
// that make one come here first, so that a rank that waits in vain leaves a trace. They are passed on unchanged.
#include <dlfcn.h>

#include <filesystem>
#include <string_view>

#include "abi/net.h"
#include "nccl_skew/file.h"
#include "process/identity.h"
#include "profiler/lifetime.h"

namespace nccl_skew::plugin {
namespace {

using abi::Result;

using abi::net::kSystemError;
constexpr Result kInProgress = 7;
constexpr int kNoColor = -1;

struct UniqueId {
  char bytes[128];
};

// What the caller would have called without us: the next in the global scope, else one that it loaded privately.
template <class Function>
Function* original(const char* name, Function* own, const void* caller) {
  void* symbol = dlsym(RTLD_NEXT, name);
  Dl_info from{};
  if (symbol == nullptr && dladdr(caller, &from) != 0) {
    if (void* library = dlopen(from.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) {
      symbol = dlsym(library, name);
      dlclose(library);
    }
  }
  if (symbol == nullptr || symbol == reinterpret_cast<void*>(own)) symbol = find_in_loaded_nccl(name);
  return reinterpret_cast<Function*>(symbol);
}

// Whether NCCL will take this very library as its profiler.
bool chosen() {
  const std::string name = environment("NCCL_PROFILER_PLUGIN");
  Dl_info own{};
  std::error_code missing;
  return name == "skew" || (dladdr(reinterpret_cast<void*>(chosen), &own) != 0 &&
                            std::filesystem::equivalent(name, own.dli_fname, missing));
}

std::uint32_t begin(const UniqueId* id, int rank, int size) {
  if (id == nullptr || size < 2 || !chosen()) return 0;
  return begin_rendezvous(std::hash<std::string_view>()({id->bytes, sizeof id->bytes}), rank, size, nullptr);
}

// One that succeeds is over when its communicator is announced, which in a group is after the call.
Result end(std::uint32_t rendezvous, Result result) {
  if (rendezvous != 0 && result != abi::kSuccess && result != kInProgress) end_rendezvous(rendezvous, true);
  return result;
}

}  // namespace

#define NCCL_SKEW_ORIGINAL(name)                                        \
  const auto call = original(#name, name, __builtin_return_address(0)); \
  if (call == nullptr) return kSystemError

#pragma GCC visibility push(default)
extern "C" {

Result ncclCommInitRank(void** made, int size, UniqueId id, int rank) {
  NCCL_SKEW_ORIGINAL(ncclCommInitRank);
  const std::uint32_t rendezvous = begin(&id, rank, size);
  return end(rendezvous, call(made, size, id, rank));
}

Result ncclCommInitRankConfig(void** made, int size, UniqueId id, int rank, void* config) {
  NCCL_SKEW_ORIGINAL(ncclCommInitRankConfig);
  const std::uint32_t rendezvous = begin(&id, rank, size);
  return end(rendezvous, call(made, size, id, rank, config));
}

Result ncclCommInitRankScalable(void** made, int size, int rank, int count, UniqueId* ids, void* config) {
  NCCL_SKEW_ORIGINAL(ncclCommInitRankScalable);
  const std::uint32_t rendezvous = begin(count > 0 ? ids : nullptr, rank, size);
  return end(rendezvous, call(made, size, rank, count, ids, config));
}

// A rank with no colour gets no communicator, so nothing else would end its part.
Result ncclCommSplit(void* parent, int color, int key, void** made, void* config) {
  NCCL_SKEW_ORIGINAL(ncclCommSplit);
  const std::uint32_t rendezvous = parent != nullptr && chosen() ? begin_rendezvous(0, 0, 0, parent) : 0;
  const Result result = end(rendezvous, call(parent, color, key, made, config));
  if (rendezvous != 0 && color == kNoColor) end_rendezvous(rendezvous, false);
  return result;
}
}
#pragma GCC visibility pop

}  // namespace nccl_skew::plugin
