#include "presume.h"

namespace nccl_skew {
namespace {

constexpr float kBackwardPasses = 2;  // in forward passes

class Step {
 public:
  Step(std::span<const Sighting> sightings, std::span<Program::Position> positions)
      : sightings_(sightings), positions_(positions) {}

  // The first bucket follows the forward pass and its own share of the backward pass.
  void presume_buckets() const {
    for (std::ptrdiff_t first = 0; first < size(); ++first) {
      if (function(first) != Function::kAllReduce || hidden(first) || at(first).edges.awaited != 1) continue;
      std::ptrdiff_t count = 1;
      float seen = 0;
      for (; count < size() && at(first + count).edges.awaited != 1 && at(first + count).token == at(first).token;
           ++count) {
        if (sightings_[wrapped(first + count)].mostly_seen) seen = sightings_[wrapped(first + count)].work;
      }
      // The host launches a pass about as much sooner as the GPU runs it. Before that, the GPU was waiting for a batch.
      const Sighting& opening = sightings_[wrapped(first)];
      const float shares = (static_cast<float>(count) + kBackwardPasses) / kBackwardPasses;
      const float idle = opening.launch - shares * sightings_[wrapped(first + 1)].since_launch;
      const float work = (opening.work - std::clamp(idle, 0.0F, opening.work / 2)) / shares;
      for (std::ptrdiff_t later = 1; later < count; ++later) at(first + later).presumed = seen > 0 ? seen : work;
    }
  }

  // Each layer's all-gather is issued a layer ahead. The last layer's forward pass has none to hide behind.
  void presume_layers() const {
    float layer = 0;
    for (std::ptrdiff_t i = 0; i < size(); ++i) {
      if (gathers(i) && !hidden(i) && gathers(i - 1) && hidden(i - 1)) layer = std::max(layer, layer_before(i));
      at(i).follows_two_layers = turns_back(i);
    }
    for (std::ptrdiff_t i = 0; i < size() && layer > 0; ++i) {
      const bool forward = gathers(i) && gathers(i - 1) && hidden(i - 1) && gathers(i - 2);
      if (!hidden(i) || (!forward && function(i) != Function::kReduceScatter)) continue;
      at(i).presumed = forward ? layer : kBackwardPasses * layer;
      std::uint8_t back = 2;
      while (back < kReach - 1 && !gathers(i - back)) ++back;
      at(i).edges.awaited = back;
    }
  }

 private:
  std::ptrdiff_t size() const { return std::ssize(positions_); }
  std::size_t wrapped(std::ptrdiff_t i) const { return static_cast<std::size_t>((i % size() + size()) % size()); }
  Program::Position& at(std::ptrdiff_t i) const { return positions_[wrapped(i)]; }
  Function function(std::ptrdiff_t i) const { return sightings_[wrapped(i)].function; }
  bool gathers(std::ptrdiff_t i) const { return function(i) == Function::kAllGather; }
  bool hidden(std::ptrdiff_t i) const { return at(i).edges.always_queued; }
  // It is the backward pass's first all-gather.
  bool turns_back(std::ptrdiff_t i) const {
    return gathers(i - 1) && gathers(i) && !hidden(i) && gathers(i + 1) && hidden(i + 1) &&
           function(i + 2) == Function::kReduceScatter;
  }

  // Where it follows two layers, a wait for the last prefetch may lie between them.
  float layer_before(std::ptrdiff_t i) const {
    const Sighting& seen = sightings_[wrapped(i)];
    return at(i).edges.awaited == 2 && turns_back(i) ? std::min(seen.work / 2, seen.since_previous) : seen.work;
  }

  std::span<const Sighting> sightings_;
  std::span<Program::Position> positions_;
};

}  // namespace

void presume_hidden_work(std::span<const Sighting> sightings, std::span<Program::Position> positions) {
  const Step step(sightings, positions);
  step.presume_buckets();
  step.presume_layers();
}

}  // namespace nccl_skew
