// Each link's one-way times, and their jitter.
#pragma once

#include <map>

#include "model/report.h"

namespace nccl_skew {

// A net plugin that completes receives early shows times of zero or less.
inline bool measurable(const Wire& wire) { return wire.free && (wire.proves || wire.end - wire.begin > kMicrosecond); }

class LinkTable {
 public:
  void add(const Wire& wire);
  // Sorted by link.
  std::vector<LinkRow> rows() const;

 private:
  struct Record {
    LinkRow row;
    std::map<int, Nanos> baselines;  // the fastest so far, by size class
  };
  std::map<Link, Record> links_;
};

}  // namespace nccl_skew
