// ITU-T limits on wander, in nanoseconds at an observation interval in seconds. They are shown as references only.
#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <string_view>

namespace nccl_skew::timesync {

struct Mask {
  std::string_view name;
  // Nothing outside the range of tau that the recommendation covers.
  std::optional<double> (*mtie)(double tau);
  std::optional<double> (*tdev)(double tau);
};

namespace masks {

// A measured tau is never exactly the round number at a mask's end.
inline bool covers(double first, double tau) { return tau >= first * 0.99 && tau <= 1000 * 1.01; }

inline std::optional<double> g8262_mtie(double tau) {
  if (!covers(0.1, tau)) return std::nullopt;
  return tau <= 1 ? 40 : tau <= 100 ? 40 * std::pow(tau, 0.1) : 25.25 * std::pow(tau, 0.2);
}

inline std::optional<double> g8262_tdev(double tau) {
  if (!covers(0.1, tau)) return std::nullopt;
  return tau <= 25 ? 3.2 : tau <= 100 ? 0.64 * std::sqrt(tau) : 6.4;
}

template <int kLimit>
std::optional<double> flat(double tau) {
  return covers(1, tau) ? std::optional<double>(kLimit) : std::nullopt;
}

}  // namespace masks

inline constexpr std::array kMasks{Mask{"G.8262 option 1", masks::g8262_mtie, masks::g8262_tdev},
                                   Mask{"G.8273.2 class A", masks::flat<40>, masks::flat<4>},
                                   Mask{"G.8273.2 class B", masks::flat<40>, masks::flat<4>},
                                   Mask{"G.8273.2 class C", masks::flat<10>, masks::flat<2>}};

inline constexpr std::string_view kMaskCaveat =
    "The ITU-T masks are references, and no claim of compliance: they are meant for a laboratory's instruments, and "
    "G.8273.2 applies after a 0.1 Hz low-pass filter, which these figures have not been through.";

}  // namespace nccl_skew::timesync
