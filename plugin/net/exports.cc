// NCCL takes the highest version of each interface that it finds here, whatever the site's plugin has. So every
// export is a GNU indirect function, which the loader resolves at NCCL's dlsym: to the site's symbol, to a wrapper
// around it, or to null.
#include <cstdlib>

#include "net/site.h"
#include "net/sockets/transport.h"
#include "net/wrapper.h"
#include "process/identity.h"
#include "process/log.h"

namespace nccl_skew::plugin {
namespace {

// A network with no devices keeps this library loaded for its profiler, while NCCL uses its own transports.
// NCCL calls only init, devices and finalize on it. Versions 11 and 12 have the same table.
OfferedNetwork empty_network() {
  OfferedNetwork network;
  network.table[abi::net::kName] = "nccl-skew";
  network.table[abi::net::kInit] = reinterpret_cast<const void*>(+[](void** context) {
    *context = nullptr;
    return abi::kSuccess;
  });
  network.table[abi::net::kDevices] = reinterpret_cast<const void*>(+[](int* count) {
    *count = 0;
    return abi::kSuccess;
  });
  network.table[abi::net::kFinalize] = reinterpret_cast<const void*>(+[](void*) { return abi::kSuccess; });
  return network;
}

void* resolve(const char* symbol) {
  if (has_site_library()) {
    void* own = site_symbol(symbol);
    void* wrapped = own != nullptr ? wrap_network(symbol, own) : nullptr;
    return wrapped != nullptr ? wrapped : own;
  }
  if (const void* table = sockets::table_for(symbol)) return wrap_network(symbol, table);
  // Never version 10: on 2.28.9 a v10 network with no devices aborts the job with a double free inside NCCL.
  static OfferedNetwork empty = empty_network();
  const std::string_view name = symbol;
  return name == "ncclNetPlugin_v11" || name == "ncclNetPlugin_v12" ? &empty : nullptr;
}

// Opens the site's library before any resolver runs.
[[gnu::constructor]] void prepare() {
  try {
    sockets::prepare(has_site_library());
    const int version = loaded_nccl_version();
    if (version != 0 && version < nccl_release(2, 28) && std::getenv("NCCL_PROFILER_PLUGIN") == nullptr) {
      warn_once("before 2.28, NCCL finds no profiler inside a net plugin; set NCCL_PROFILER_PLUGIN=skew to record");
    }
  } catch (const std::exception& error) {
    warn_once(error.what());
  }
}

}  // namespace
}  // namespace nccl_skew::plugin

#define FORWARD(symbol)                                                       \
  extern "C" auto resolve_##symbol()->void (*)() {                            \
    return reinterpret_cast<void (*)()>(nccl_skew::plugin::resolve(#symbol)); \
  }                                                                           \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #symbol)]] void symbol();
#define FORWARD_4(family, a, b, c, d) \
  FORWARD(family##_v##a) FORWARD(family##_v##b) FORWARD(family##_v##c) FORWARD(family##_v##d)
// Up to version 16, which leaves room for releases to come.
#define FORWARD_FAMILY(family)  \
  FORWARD_4(family, 1, 2, 3, 4) \
  FORWARD_4(family, 5, 6, 7, 8) FORWARD_4(family, 9, 10, 11, 12) FORWARD_4(family, 13, 14, 15, 16)

FORWARD_FAMILY(ncclNetPlugin)
FORWARD_FAMILY(ncclCollNetPlugin)
FORWARD_FAMILY(ncclGinPlugin)
FORWARD_FAMILY(ncclRmaPlugin)
FORWARD_FAMILY(ncclTunerPlugin)
