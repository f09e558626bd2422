// The part of a job that is exported.
#pragma once

#include <map>
#include <vector>

#include "outputs/words/words.h"

namespace nccl_skew::exporting {

struct Cut {
  Options options;
  std::optional<std::vector<Stretch>> neighbourhoods;  // an operation must touch one of them
  std::optional<Stretch> room;                         // and lie wholly within this

  bool keeps(const Operation& operation) const;
};

// Finds the operations with the most wait. Start-up is no stall.
class WorstStalls {
 public:
  explicit WorstStalls(std::size_t count) : count_(count) {}
  void add(const Operation& operation);
  // With no margin given, each gets twice its own length on either side.
  std::vector<Stretch> neighbourhoods(std::optional<Nanos> margin) const;

 private:
  std::size_t count_;
  std::multimap<Total, Stretch> worst_;
};

}  // namespace nccl_skew::exporting
