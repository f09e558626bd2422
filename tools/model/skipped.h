// Counts of what readers passed over.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace nccl_skew {

enum class Skip {
  kFiles,
  kDamagedChunks,
  kUnknownRecords,
  kOperations,
  kTransfers,
  kOverLimit,
  kBadEvents,
  kKernels,
  kBadLines,
  kOtherLines,
  kCount
};

struct Skipped {
  std::array<std::uint64_t, static_cast<std::size_t>(Skip::kCount)> counts{};

  std::uint64_t& operator[](Skip what) { return counts[static_cast<std::size_t>(what)]; }
  std::uint64_t operator[](Skip what) const { return counts[static_cast<std::size_t>(what)]; }
  void operator+=(const Skipped& more) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += more.counts[i];
  }
};

// As JSON spells it.
const char* name_of(Skip what);
// "2 files of no use, 1 damaged chunk". Empty if nothing was skipped.
std::string describe(const Skipped& skipped);

}  // namespace nccl_skew
