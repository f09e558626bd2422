// How often something held, for the benchmarks' tables.
#pragma once

#include <fmt/core.h>

#include <string>

namespace nccl_skew::scenario {

struct Rate {
  int hits = 0;
  int tries = 0;

  bool add(bool hit) {
    hits += hit ? 1 : 0;
    ++tries;
    return hit;
  }
  std::string text() const {
    return tries == 0 ? "none" : fmt::format("{:.1f}% ({} of {})", 100.0 * hits / tries, hits, tries);
  }
};

}  // namespace nccl_skew::scenario
