// LD_PRELOAD puts this library into every shell and launcher of a job. All it does there is name itself to NCCL,
// and stand in the way of the calls in wrappers.cc.
#include <cstdlib>
#include <cstring>

namespace {

// Only when preloaded: no other thread exists yet, so changing the environment is safe. NCCL then finds the loaded
// library by its soname, wherever the file is.
[[gnu::constructor]] void name_self_when_preloaded() {
  const char* preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && std::strstr(preloaded, "libnccl-profiler-skew") != nullptr) {
    setenv("NCCL_PROFILER_PLUGIN", "skew", 0);
  }
}

}  // namespace
