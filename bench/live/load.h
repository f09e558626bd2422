// A job of any size, sent to collectors on loopback. It is made up beforehand, which leaves the cores to them.
//
// A host has eight ranks. Every 10 ms each rank is in one 8-channel all-reduce: three within its host, then one across
// hosts, with a measured message in each direction, and once a second one of all ranks. A late rank adds 4 ms to
// every other one.
#pragma once

#include <memory>
#include <vector>

#include "nccl_skew/wire/client.h"

namespace bench {

using nccl_skew::Nanos;

class Load {
 public:
  static constexpr Nanos kSlot = 10 * nccl_skew::kMillisecond;
  static constexpr int kSlotsPerFlush = 40;
  static constexpr int kLateRank = 5;

  Load(int ranks, std::int64_t slots, std::int64_t late_from);
  ~Load();

  // Hosts go to the collectors in turn. It may be played again.
  void connect(const std::vector<nccl_skew::wire::Address>& collectors, const nccl_skew::wire::Key& key);
  // Each rank flushes at its own one of every 40 slots.
  void reach(std::int64_t slot);
  // Returns once everything is stored.
  void close();

  std::uint64_t operations() const { return operations_; }
  std::uint64_t collectives() const { return collectives_; }

 private:
  struct Rank;
  void write_operation(Rank& rank, std::int64_t slot);
  void write_flush(Rank& rank, std::int64_t slot, bool closed);

  std::vector<std::unique_ptr<Rank>> ranks_;
  std::int64_t late_from_;
  std::uint64_t operations_ = 0;
  std::uint64_t collectives_ = 0;
};

}  // namespace bench
