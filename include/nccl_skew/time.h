// Times are integer nanoseconds that carry their clock in their type, so that a GPU stamp cannot be
// subtracted from a host stamp. Zero means "not recorded".
#pragma once

#include <compare>
#include <cstdint>
#include <ctime>

namespace nccl_skew {

using Nanos = std::int64_t;
inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;

// Stamps come from devices and files that may hold anything, so their arithmetic wraps.
constexpr Nanos wrapping_add(Nanos a, Nanos b) {
  return static_cast<Nanos>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
constexpr Nanos wrapping_sub(Nanos a, Nanos b) {
  return static_cast<Nanos>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

template <class Clock>
struct Time {
  Nanos ns = 0;

  constexpr explicit operator bool() const { return ns != 0; }
  constexpr auto operator<=>(const Time&) const = default;
  constexpr Nanos operator-(Time other) const { return wrapping_sub(ns, other.ns); }
  constexpr Time operator+(Nanos span) const { return {wrapping_add(ns, span)}; }
  constexpr Time operator-(Nanos span) const { return {wrapping_sub(ns, span)}; }
};

using GpuTime = Time<struct GlobalTimer>;  // one GPU's %globaltimer
using RawTime = Time<struct RawClock>;     // one host's CLOCK_MONOTONIC_RAW, which nothing steers
using WallTime = Time<struct WallClock>;   // one host's system clock or PHC

inline Nanos read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}
inline RawTime raw_now() { return {read_clock(CLOCK_MONOTONIC_RAW)}; }
inline WallTime system_now() { return {read_clock(CLOCK_REALTIME)}; }
inline Nanos thread_cpu() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace nccl_skew
