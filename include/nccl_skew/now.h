// The cluster's time as an interval that holds it, for C and C++ programs. There is nothing to link. It needs
// `nccl-skew watch` on the host. Times are nanoseconds of UTC since 1970. Any thread may call these.
#ifndef NCCL_SKEW_NOW_H
#define NCCL_SKEW_NOW_H

// NOLINTBEGIN(modernize-*,readability-*,concurrency-mt-unsafe): this is C
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NCCL_SKEW_TIME_FILE "/run/nccl-skew/time"
enum { NCCL_SKEW_TIME_VERSION = 1 };

// At the raw clock's `raw`, true time was within `error` of `time`. That holds for `life`. Rates are in ppb.
struct nccl_skew_time_page {
  int64_t sequence;  // odd while it is being written
  int64_t version, raw, time, error, rate, growth, life;
};

struct nccl_skew_interval {
  int64_t earliest, latest;
};

static inline int64_t nccl_skew_raw_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// Until there is a file, it is sought once a second.
static inline const struct nccl_skew_time_page* nccl_skew_find_time_page(void) {
  static struct nccl_skew_time_page* found;
  static int64_t next_attempt;
  struct nccl_skew_time_page* page = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
  const char* path;
  void* memory;
  int64_t now;
  int file;
  if (page) return page;
  now = nccl_skew_raw_clock();
  if (now < __atomic_load_n(&next_attempt, __ATOMIC_RELAXED)) return 0;
  path = getenv("NCCL_SKEW_TIME_FILE");
  file = open(path && *path ? path : NCCL_SKEW_TIME_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  memory = file >= 0 && lseek(file, 0, SEEK_END) == (off_t)sizeof *page
               ? mmap(0, sizeof *page, PROT_READ, MAP_SHARED, file, 0)
               : MAP_FAILED;
  if (file >= 0) close(file);
  if (memory == MAP_FAILED) {
    __atomic_store_n(&next_attempt, now + 1000000000, __ATOMIC_RELAXED);
    return 0;
  }
  __atomic_store_n(&found, (struct nccl_skew_time_page*)memory, __ATOMIC_RELEASE);
  return (struct nccl_skew_time_page*)memory;
}

// Returns 1, or 0 if there is no bound, and then leaves `now` as it is.
static inline int nccl_skew_now(struct nccl_skew_interval* now) {
  const struct nccl_skew_time_page* page = nccl_skew_find_time_page();
  int attempt;
  for (attempt = 0; page && attempt < 100000; ++attempt) {
#define NCCL_SKEW_READ(field) __atomic_load_n(&page->field, __ATOMIC_ACQUIRE)
    const int64_t sequence = NCCL_SKEW_READ(sequence), version = NCCL_SKEW_READ(version), raw = NCCL_SKEW_READ(raw);
    const int64_t then = NCCL_SKEW_READ(time), error = NCCL_SKEW_READ(error), rate = NCCL_SKEW_READ(rate);
    const int64_t growth = NCCL_SKEW_READ(growth), life = NCCL_SKEW_READ(life);
    int64_t passed;
    if ((sequence & 1) || sequence != NCCL_SKEW_READ(sequence)) continue;
#undef NCCL_SKEW_READ
    passed = nccl_skew_raw_clock() - raw;
    if (version != NCCL_SKEW_TIME_VERSION || passed < 0 || passed >= life) return 0;
    now->earliest = then + passed + passed * (rate - growth) / 1000000000 - error - 1;
    now->latest = then + passed + passed * (rate + growth) / 1000000000 + error + 1;
    return 1;
  }
  return 0;
}

// -1 if `first` was surely before `second`, 1 if surely after, and 0 if they may have been at the same time.
static inline int nccl_skew_compare(struct nccl_skew_interval first, struct nccl_skew_interval second) {
  return first.latest < second.earliest ? -1 : first.earliest > second.latest ? 1 : 0;
}

// The first multiple of `period` that has surely not come. 0 if there is no bound, or `period` is not positive.
static inline int64_t nccl_skew_next_boundary(int64_t period) {
  struct nccl_skew_interval now;
  return period > 0 && nccl_skew_now(&now) ? (now.latest / period + 1) * period : 0;
}

// Returns 1 once `when` has surely passed, or 0 as soon as there is no bound.
static inline int nccl_skew_wait_until(int64_t when) {
  struct nccl_skew_interval now;
  while (nccl_skew_now(&now)) {
    // A sleep may overrun, so the last 200 microseconds are spun through.
    struct timespec nap = {0, 0};
    if (now.earliest >= when) return 1;
    nap.tv_nsec = when - now.earliest > 100200000 ? 100000000 : (long)(when - now.earliest - 200000);
    if (nap.tv_nsec > 0) nanosleep(&nap, 0);
  }
  return 0;
}
// NOLINTEND(modernize-*,readability-*,concurrency-mt-unsafe)

#endif
