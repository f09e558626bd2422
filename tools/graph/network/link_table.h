// Each link's one-way times, and their jitter.
#pragma once

#include <deque>

#include "model/report/report.h"
#include "util/key_index.h"

namespace nccl_skew {

// A net plugin that completes receives early shows times of zero or less.
inline bool measurable(const Wire& wire) { return wire.free && (wire.proves || wire.end - wire.begin > kMicrosecond); }

class Workers;

class LinkTable {
 public:
  struct Record {
    Link link;
    Histogram one_way;
    Histogram jitter;
    std::uint32_t from_nic = 0;
    std::uint32_t to_nic = 0;
    std::uint16_t from_port = 0;  // of the latest message
    Nanos latest = kMinTime;
    std::vector<std::pair<int, Nanos>> baselines;  // the fastest so far, by size class

    void add(const Wire& wire);
    void prefetch() const {
      nccl_skew::prefetch(one_way.buckets());
      nccl_skew::prefetch(jitter.buckets());
      nccl_skew::prefetch(baselines);
    }
  };

  Record& record_of(const Link& link) { return records_.at(hash_of(link.from, link.to, link.channel), link); }
  void add(const Wire& wire) { record_of(wire.link()).add(wire); }
  // No two shards may have the same link.
  void hand_in(Workers& workers);
  // Sorted by link.
  std::vector<LinkRow> rows() const;

 private:
  Keyed<Record, std::deque<Record>> records_;
};

}  // namespace nccl_skew
