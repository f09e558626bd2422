#include "kernel/function.h"

#include <algorithm>

#include "gpu/library.h"
#include "support.h"

namespace rig {
namespace {

template <class T>
void add(char* into, const char* from, std::int64_t bytes) {
  for (std::size_t i = 0; i < static_cast<std::size_t>(bytes) / sizeof(T); ++i) {
    reinterpret_cast<T*>(into)[i] += reinterpret_cast<const T*>(from)[i];
  }
}

}  // namespace

// Rows are ordered by collective, then reduction and type, then algorithm, then protocol.
Function decode_function(int id) {
  constexpr int kProtocols = 3;
  constexpr int kTypes = 12;
  constexpr int kVariants = 5 * kTypes;
  const auto& rows = function_rows();
  const int all_gather_v_rows = static_cast<int>(rows.size()) - 1997;  // newer releases have three
  if (all_gather_v_rows != 0 && all_gather_v_rows != 3)
    die("unknown function table of " + std::to_string(rows.size()) + " rows");

  int row = static_cast<int>(std::find(rows.begin(), rows.end(), id) - rows.begin());
  if (row-- == 0) return {Pattern::kSendRecv, kRing, kSimple, 0, 0};
  struct Section {
    Pattern pattern;
    int algorithms;
    int variants;
    int rows_after;
  };
  for (const Section section :
       {Section{Pattern::kAllGather, 4, 1, 0}, Section{Pattern::kBroadcast, 1, 1, all_gather_v_rows},
        Section{Pattern::kAllReduce, 6, kVariants, 0}, Section{Pattern::kReduce, 1, kVariants, 0},
        Section{Pattern::kReduceScatter, 4, kVariants, 0}}) {
    const int size = kProtocols * section.algorithms * section.variants;
    if (row >= 0 && row < size) {
      int algorithm = row / kProtocols % section.algorithms;
      const int variant = row / kProtocols / section.algorithms;
      if (section.pattern != Pattern::kAllReduce) algorithm = algorithm == 0 ? kRing : kOtherAlgorithm;
      return {section.pattern, algorithm, row % kProtocols, variant / kTypes, variant % kTypes};
    }
    row -= size + section.rows_after;
  }
  die("function id " + std::to_string(id) + " is not emulated");
}

Element element_of(const Function& function) {
  if (function.reduction == 0) {
    if (function.type <= 1) return {1, add<std::uint8_t>};
    if (function.type <= 3) return {4, add<std::uint32_t>};
    if (function.type <= 5) return {8, add<std::uint64_t>};
    if (function.type == 7) return {4, add<float>};
    if (function.type == 8) return {8, add<double>};
  }
  die("only sums of integers, floats and doubles are emulated");
}

}  // namespace rig
