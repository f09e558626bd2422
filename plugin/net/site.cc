#include "net/site.h"

#include <dlfcn.h>
#include <strings.h>

#include <string>

#include "nccl_skew/file.h"
#include "record/log.h"

namespace nccl_skew::plugin {
namespace {

bool is_this_library(void* library) {
  Dl_info own{};
  Dl_info other{};
  void* profiler = dlsym(library, "ncclProfiler_v4");
  return profiler != nullptr && dladdr(profiler, &other) != 0 &&
         dladdr(reinterpret_cast<void*>(&site_library), &own) != 0 && own.dli_fbase == other.dli_fbase;
}

bool offers_a_network(void* library) {
  for (int version = 4; version <= 16; ++version) {
    if (dlsym(library, ("ncclNetPlugin_v" + std::to_string(version)).c_str()) != nullptr) return true;
  }
  return false;
}

// Spelled as NCCL takes it: a path, a library's name, or the X of libnccl-net-X.so.
void* open_plugin(const std::string& name, std::string& problem) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && name.find('/') == std::string::npos && !name.ends_with(".so")) {
    library = dlopen(("libnccl-net-" + name + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (library == nullptr) {
    problem = dlerror();
    return nullptr;
  }
  if (!is_this_library(library) && offers_a_network(library)) return library;
  problem = name + " is not another net plugin";
  dlclose(library);
  return nullptr;
}

void* open_site_library() {
  const std::string list = environment("NCCL_SKEW_NET");
  std::string problem;
  if (list.empty()) return open_plugin("libnccl-net.so", problem);
  if (strcasecmp(list.c_str(), "none") == 0) return nullptr;
  for (std::size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
    end = std::min(list.find(',', begin), list.size());
    if (end == begin) continue;
    if (void* library = open_plugin(list.substr(begin, end - begin), problem)) return library;
  }
  warn_once("cannot load NCCL_SKEW_NET=" + list + " (" + problem + "); NCCL falls back to its own transports");
  return nullptr;
}

}  // namespace

void* site_library() {
  static void* const library = open_site_library();
  return library;
}

}  // namespace nccl_skew::plugin
