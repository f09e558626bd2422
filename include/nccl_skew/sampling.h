// Which network steps are kept. Both ends of a link decide alone, and have to decide alike.
//
// A step's lot is drawn from its operation's identity, its channel and its number. A process keeps the lots whose
// low `shift` bits are clear, and raises the shift when it is busy. The busier end therefore keeps a subset of what
// the other keeps.
#pragma once

#include <cstdint>

#include "nccl_skew/vocabulary.h"

namespace nccl_skew::sampling {

inline constexpr std::uint32_t kStepsPerSecond = 8192;
inline constexpr unsigned kMaxShift = 15;
// Steps are kept in runs, since a step's time on the wire is known only when its predecessor's arrival is.
inline constexpr std::uint32_t kRun = 4;

constexpr std::uint32_t mix(std::uint64_t value) {
  value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
  return static_cast<std::uint32_t>(((value ^ value >> 29) * 0xbf58476d1ce4e5b9) >> 48);
}

constexpr std::uint32_t operation_lot(std::uint64_t communicator_id, Function function, std::uint64_t sequence) {
  return mix(communicator_id + (sequence << 8) +
             static_cast<std::uint64_t>(is_message(function) ? Function::kSend : function));
}

constexpr std::uint32_t transfer_lot(std::uint32_t operation, std::uint32_t channel) {
  return mix(operation << 8 | channel);
}

constexpr bool keeps(std::uint32_t transfer, std::uint32_t step, unsigned shift) {
  return ((transfer + step / kRun) & ((1U << shift) - 1)) == 0;
}

constexpr bool keeps_any(std::uint32_t transfer, std::uint32_t steps, unsigned shift) {
  return ((0 - transfer) & ((1U << shift) - 1)) * kRun <= steps;
}

}  // namespace nccl_skew::sampling
