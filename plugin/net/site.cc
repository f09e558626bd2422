#include "net/site.h"

#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "nccl_skew/file.h"
#include "process/library.h"
#include "process/log.h"

namespace nccl_skew::plugin {
namespace {

struct Library {
  std::string name;
  void* handle;
};

struct Site {
  std::mutex mutex;
  std::deque<Library> libraries;  // the one in use, then those to fall back on
  std::set<std::string> asked;    // the other interfaces that NCCL has looked for
};

std::vector<std::string> split(const std::string& list, char separator) {
  std::vector<std::string> items;
  for (std::size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
    end = std::min(list.find(separator, begin), list.size());
    if (end > begin) items.push_back(list.substr(begin, end - begin));
  }
  return items;
}

bool is_this_library(void* library) {
  Dl_info own{};
  Dl_info other{};
  void* profiler = dlsym(library, "ncclProfiler_v4");
  return profiler != nullptr && dladdr(profiler, &other) != 0 &&
         dladdr(reinterpret_cast<void*>(&has_site_library), &own) != 0 && own.dli_fbase == other.dli_fbase;
}

// Every version's table starts with the network's name.
const char* const* newest_network(void* library) {
  for (int version = 16; version >= 4; --version) {
    if (void* table = dlsym(library, ("ncclNetPlugin_v" + std::to_string(version)).c_str()))
      return static_cast<const char* const*>(table);
  }
  return nullptr;
}

void* open_plugin(const std::string& name, std::string& problem) {
  void* library = plugin::open_nccl_plugin("net", name);
  if (library == nullptr) {
    problem = dlerror();
    return nullptr;
  }
  if (!is_this_library(library) && newest_network(library) != nullptr) return library;
  problem = name + " is not another net plugin";
  dlclose(library);
  return nullptr;
}

// Such a site sets NCCL_NET_PLUGIN=ofi, which the user has overwritten to get here. Loading it unasked could as well
// be the change of network, so it is only pointed out.
void warn_of_unwrapped_ofi() {
  for (const std::string& folder : split(environment("LD_LIBRARY_PATH"), ':')) {
    if (access((folder + "/libnccl-net-ofi.so").c_str(), F_OK) != 0) continue;
    warn_once("WARNING: " + folder + "/libnccl-net-ofi.so is not used, since NCCL_NET_PLUGIN=skew wraps only " +
              "libnccl-net.so by default; set NCCL_SKEW_NET=ofi if the job should run on it");
    return;
  }
}

std::deque<Library> open_libraries() {
  const std::string list = environment("NCCL_SKEW_NET");
  if (strcasecmp(list.c_str(), "none") == 0) return {};
  std::deque<Library> libraries;
  std::string problem;
  for (const std::string& name : split(list.empty() ? "libnccl-net.so" : list, ',')) {
    if (void* handle = open_plugin(name, problem)) libraries.push_back({name, handle});
  }
  if (libraries.empty() && list.empty()) warn_of_unwrapped_ofi();
  if (libraries.empty() && !list.empty())
    warn_once("WARNING: cannot load NCCL_SKEW_NET=" + list + " (" + problem +
              "); NCCL falls back to its own transports");

  // NCCL passes over a plugin whose name is not the one in NCCL_NET.
  const std::string wanted = environment("NCCL_NET");
  const auto has_another_name = [&](const Library& library) {
    const char* name = *newest_network(library.handle);
    return name == nullptr || strcasecmp(name, wanted.c_str()) != 0;
  };
  if (!std::all_of(libraries.begin(), libraries.end(), has_another_name)) std::erase_if(libraries, has_another_name);
  return libraries;
}

Site& site() {
  static Site* const instance = new Site{.libraries = open_libraries()};
  return *instance;
}

}  // namespace

bool has_site_library() {
  const std::lock_guard lock(site().mutex);
  return !site().libraries.empty();
}

bool has_next_site_library() {
  const std::lock_guard lock(site().mutex);
  return site().libraries.size() > 1;
}

// The loader's lock is held around the calls that lead here, so ours is never held around a call to the loader.
void* site_symbol(const char* name) {
  std::unique_lock lock(site().mutex);
  if (site().libraries.empty()) return nullptr;
  if (!std::string_view(name).starts_with("ncclNetPlugin")) site().asked.insert(name);
  void* handle = site().libraries.front().handle;
  lock.unlock();
  return dlsym(handle, name);
}

void* pass_to_next_site_library(const char* network) {
  std::unique_lock lock(site().mutex);
  if (site().libraries.size() < 2) return nullptr;
  const Library failed = site().libraries[0];
  const Library next = site().libraries[1];
  const std::set<std::string> asked = site().asked;
  lock.unlock();

  void* table = dlsym(next.handle, network);
  const bool matches = table != nullptr && std::none_of(asked.begin(), asked.end(), [&](const std::string& name) {
                         return dlsym(failed.handle, name.c_str()) != dlsym(next.handle, name.c_str());
                       });
  if (matches) {
    lock.lock();
    site().libraries.pop_front();
    return table;
  }
  const std::vector<std::string> nccls_own = split(environment("NCCL_NET_PLUGIN"), ',');
  const bool listed = std::find(nccls_own.begin(), nccls_own.end(), next.name) != nccls_own.end();
  const std::string why = failed.name + " did not initialise, and " + next.name + " has other interfaces";
  warn_once(listed ? why + ", so NCCL loads it directly and its NICs are not recorded"
                   : "WARNING: " + why + ", so the job runs WITHOUT it; set NCCL_NET_PLUGIN=skew," + next.name);
  return nullptr;
}

}  // namespace nccl_skew::plugin
