#include "cuda/driver.h"

#include <dlfcn.h>

namespace nccl_skew::cuda {

// Never closed: unloading the driver under a live context crashes.
Driver::Driver(Load load)
    : library_(dlopen("libcuda.so.1", RTLD_LAZY | (load == Load::kIfPresent ? RTLD_NOLOAD : 0))) {}

void* Driver::find(const char* name) const { return library_ != nullptr ? dlsym(library_, name) : nullptr; }

}  // namespace nccl_skew::cuda
