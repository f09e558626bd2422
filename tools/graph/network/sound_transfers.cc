#include "sound_transfers.h"

#include "link_series.h"
#include "parallel/pool.h"

namespace nccl_skew {
namespace {

using Drags = std::unordered_map<std::uint64_t, Drag>;

// A message came into a host, or was ready to leave it.
struct Passage {
  RawTime time;
  bool leaves;

  auto operator<=>(const Passage&) const = default;
};

Nanos quickest_relay(std::uint64_t /*key*/, std::vector<Passage>& passages) {
  std::ranges::sort(passages);
  Nanos quickest = kMaxTime;
  for (std::size_t i = 1; i < passages.size(); ++i) {
    if (passages[i].leaves && !passages[i - 1].leaves)
      quickest = std::min(quickest, passages[i].time - passages[i - 1].time);
  }
  return quickest;
}

// By kind: how long a host takes to pass on what it has received, read from its own clock. A slow link hides that
// time, since its next message is always waiting. A sound ring pays it at every step.
std::unordered_map<std::uint64_t, Nanos> find_relays(const Layout& layout, std::span<const Outcome> outcomes,
                                                     const Drags& drags) {
  Pool<Passage> passages;
  std::vector<std::pair<std::uint64_t, Index>> receipts;
  for (const Wire& wire : layout.segment().wires) {
    const Operation& operation = layout.operations()[wire.operation];
    const std::uint64_t kind = kind_of(operation, outcomes[wire.operation]);
    if (!drags.contains(kind) || !wire.proves) continue;
    const auto key = [&](Index rank) { return hash_of(operation.id(), wire.channel, layout.job().ranks[rank].host); };
    passages.add(key(wire.from), {wire.ready, true});
    receipts.emplace_back(kind, passages.add(key(wire.to), {wire.arrived, false}));
  }
  const std::vector<Nanos> quickest = passages.settle(layout.workers(), quickest_relay);

  Pool<Nanos> by_kind;
  for (const auto& [kind, drag] : drags) by_kind.ask(kind);
  for (const auto& [kind, place] : receipts) {
    if (quickest[place] != kMaxTime) by_kind.add(kind, quickest[place]);
  }
  // Where steps are sampled, or several are in flight, many a pair is of two unrelated messages.
  const std::vector<Nanos> usual =
      by_kind.settle(layout.workers(), [](std::uint64_t, std::vector<Nanos>& all) { return quantile(all, 0.1); });
  std::unordered_map<std::uint64_t, Nanos> relays;
  for (const auto& [kind, drag] : drags) relays[kind] = usual[by_kind.find(kind)];
  return relays;
}

}  // namespace

std::unordered_map<std::uint64_t, SoundTransfer> find_sound_transfers(const Layout& layout,
                                                                      std::span<const Outcome> outcomes,
                                                                      const std::vector<Drag>& drags,
                                                                      std::span<const Nanos> usual) {
  Drags worst;
  for (const Drag& drag : layout.workers().to_all(drags)) worst[drag.kind] = std::max(worst[drag.kind], drag);
  if (worst.empty()) return {};
  const auto relays = find_relays(layout, outcomes, worst);

  std::unordered_map<std::uint64_t, std::vector<Nanos>> by_kind;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const std::uint64_t kind = kind_of(layout.operations()[i], outcomes[i]);
    if (usual[i] >= 0 && worst.contains(kind)) by_kind[kind].push_back(outcomes[i].transfer());
  }
  std::unordered_map<std::uint64_t, SoundTransfer> sound;
  for (auto& [kind, transfers] : by_kind) {
    const Drag& drag = worst[kind];
    const Nanos transfer = quantile(transfers, 0.4);
    const Nanos least = drag.least + std::min(to_nanos(as_real(drag.steps) * as_real(relays.at(kind))), drag.least);
    const Nanos without_drag = std::min(std::max(transfer - drag.amount, least), transfer);
    // If it was ever sound, that is known better than by any link, whose ends have different clocks.
    const Nanos quickest = quantile(transfers, 0.03);
    const bool was_sound = 2 * (transfer - quickest) > transfer - without_drag && 4 * quickest < 3 * transfer;
    sound[kind] = {was_sound ? quickest : without_drag, drag};
  }
  return sound;
}

}  // namespace nccl_skew
