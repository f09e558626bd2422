// How long the transfers that cross a slow link would take on a sound network.
#pragma once

#include <unordered_map>

#include "parallel/layout.h"

namespace nccl_skew {

// What one link adds to an operation of some kind: its messages go one after another.
struct Drag {
  std::uint64_t kind;
  Nanos amount;
  Nanos least;  // what they take on a sound link, which no operation can beat
  Nanos steps;

  auto operator<=>(const Drag&) const = default;
};

struct SoundTransfer {
  Nanos length = 0;
  Drag slowest;
};

// By kind, for the operations whose `usual` is not negative. `drags` are the usual ones of this shard's slow links.
std::unordered_map<std::uint64_t, SoundTransfer> find_sound_transfers(const Layout& layout,
                                                                      std::span<const Outcome> outcomes,
                                                                      const std::vector<Drag>& drags,
                                                                      std::span<const Nanos> usual);

}  // namespace nccl_skew
