#include "rings/rings.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace nccl_skew::plugin {
namespace {

// In words from the context: five sequence numbers, before 2.31 a flag, the addresses, and then the host's counts.
constexpr std::size_t kAfterSequences = 6;
constexpr std::uint64_t kLowestAddress = std::uint64_t{1} << 32;
// The communicator's last word, which comes within this many.
constexpr std::uint64_t kEndMagic = 0x0280028002800280;
constexpr std::size_t kWordsToEnd = 2048;

// As many bytes as could be read.
std::size_t copy_from(const void* address, void* to, std::size_t bytes) {
  const iovec local{to, bytes};
  const iovec remote{const_cast<void*>(address), bytes};
  return static_cast<std::size_t>(std::max<ssize_t>(process_vm_readv(getpid(), &local, 1, &remote, 1, 0), 0));
}

bool holds_counts(const Ring& ring) {
  for (std::size_t slot = 0; slot < kRingSlots; ++slot) {
    if (ring[slot].count != 0 && ring[slot].count % kRingSlots != slot) return false;
  }
  return true;
}

struct ReadyRings {
  struct Phases {
    std::uint64_t count = UINT64_MAX;
    std::array<std::uint64_t, 4> stamps{};  // which NCCL clears
  };
  std::array<Ring, kRingChannels> stamps{};
  std::array<Phases, kRingChannels * kRingSlots> phases;

  ReadyRings() {
    for (Ring& ring : stamps) {
      for (std::size_t slot = 0; slot < kRingSlots; ++slot) ring[slot] = {UINT64_MAX, {static_cast<Nanos>(slot + 1)}};
    }
  }
};

}  // namespace

bool Rings::expected_at(void* const* context) {
  std::vector<std::uint64_t> words(kWordsToEnd);
  copy_from(static_cast<const void*>(context), words.data(), words.size() * sizeof words[0]);
  const auto end = std::ranges::find(words, kEndMagic);
  const auto is_zero = [](std::uint64_t word) { return word == 0; };
  return end != words.end() && std::all_of(words.begin() + 1, words.begin() + kAfterSequences, is_zero);
}

std::optional<Rings> Rings::at(void** context) {
  const auto is_address = [](void* word) { return reinterpret_cast<std::uintptr_t>(word) >= kLowestAddress; };
  Rings rings;
  rings.addresses_ = context + kAfterSequences + (is_address(context[kAfterSequences]) ? 0 : 1);
  rings.starts_ = rings.addresses_[0];
  rings.stops_ = rings.addresses_[1];
  rings.has_phases_ = is_address(rings.addresses_[2]);
  std::vector<Ring> copy(2 * kRingChannels);
  const bool read = rings.starts_ != rings.stops_ &&
                    rings.read(std::span(copy).first(kRingChannels), std::span(copy).last(kRingChannels));
  return read && std::ranges::all_of(copy, holds_counts) ? std::optional(rings) : std::nullopt;
}

void Rings::divert() const {
  static ReadyRings ready;
  addresses_[0] = addresses_[1] = ready.stamps.data();
  if (has_phases_) addresses_[2] = ready.phases.data();
}

// Stops first, so that each stop's start is in the copy too.
bool Rings::read(std::span<Ring> starts, std::span<Ring> stops) const {
  return copy_from(stops_, stops.data(), stops.size_bytes()) == stops.size_bytes() &&
         copy_from(starts_, starts.data(), starts.size_bytes()) == starts.size_bytes();
}

}  // namespace nccl_skew::plugin
