// Optional marks for C and C++ programs, so that findings name your steps and phases. There is nothing to link, but
// for -ldl before glibc 2.34. With no plugin loaded they do nothing. Any thread may call them, but no signal handler.
#ifndef NCCL_SKEW_MARKS_H
#define NCCL_SKEW_MARKS_H

// NOLINTBEGIN(modernize-*,readability-implicit-bool-conversion): this is C
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

enum { NCCL_SKEW_MARK_PROBE, NCCL_SKEW_MARK_STEP, NCCL_SKEW_MARK_BEGIN, NCCL_SKEW_MARK_END };

// The plugins export one as ncclSkewMark_v1. It returns 1 if that plugin is recording.
typedef int (*nccl_skew_mark_function)(int kind, const char* name, int64_t step);

static inline nccl_skew_mark_function nccl_skew_find_plugin(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  nccl_skew_mark_function mark = 0;
  if (!handle) {
    dlerror();  // so that the program does not take it for an error of its own
    return 0;
  }
  *(void**)&mark = dlsym(handle, "ncclSkewMark_v1");
  dlclose(handle);  // the plugins are never unloaded
  return mark && mark(NCCL_SKEW_MARK_PROBE, 0, 0) ? mark : 0;
}

// NCCL loads the plugin with its first communicator. So it is sought on the first calls, and then once a second.
static inline void nccl_skew_mark(int kind, const char* name, int64_t step) {
  static nccl_skew_mark_function found;
  static unsigned attempts;
  static time_t sought;
  nccl_skew_mark_function mark = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
  if (!mark) {
    const time_t now = time(0);
    if (__atomic_load_n(&attempts, __ATOMIC_RELAXED) >= 64 && __atomic_load_n(&sought, __ATOMIC_RELAXED) == now) return;
    __atomic_store_n(&sought, now, __ATOMIC_RELAXED);
    __atomic_fetch_add(&attempts, 1, __ATOMIC_RELAXED);
    mark = nccl_skew_find_plugin("libnccl-profiler-skew.so");
    if (!mark) mark = nccl_skew_find_plugin("libnccl-net-skew.so");
    if (!mark) return;
    __atomic_store_n(&found, mark, __ATOMIC_RELEASE);
  }
  mark(kind, name, step);
}

// Step `number` begins.
static inline void nccl_skew_step(int64_t number) { nccl_skew_mark(NCCL_SKEW_MARK_STEP, 0, number); }

// Phases nest, and are the whole process's. "gc" and "data_loader" are reported as causes of a late host.
static inline void nccl_skew_phase_begin(const char* name) { nccl_skew_mark(NCCL_SKEW_MARK_BEGIN, name, 0); }
static inline void nccl_skew_phase_end(const char* name) { nccl_skew_mark(NCCL_SKEW_MARK_END, name, 0); }
// NOLINTEND(modernize-*,readability-implicit-bool-conversion)

#endif
