// Preloaded to give a process the clocks of another host. The machine's own clocks are never touched.
//
// The system clock is the raw clock plus RIG_CLOCK_EPOCH_S and RIG_CLOCK_OFFSET_NS. It does not follow the machine's
// system clock, so the truth stays exact while that is being slewed.
#include <dlfcn.h>

#include <cstdint>
#include <ctime>

#include "support.h"

extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* time) noexcept {
  constexpr std::int64_t kSecond = 1'000'000'000;
  static const auto real = reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  static const auto epoch = static_cast<std::int64_t>(rig::setting("RIG_CLOCK_EPOCH_S")) * kSecond;
  static const auto offset = static_cast<std::int64_t>(rig::setting("RIG_CLOCK_OFFSET_NS"));
  if (clock != CLOCK_REALTIME || epoch == 0) return real(clock, time);
  real(CLOCK_MONOTONIC_RAW, time);
  const std::int64_t now = time->tv_sec * kSecond + time->tv_nsec + epoch + offset;
  *time = {now / kSecond, now % kSecond};
  return 0;
}
