#include "twins.h"

namespace nccl_skew {
namespace {

constexpr Nanos kShortestGate = 1 * kMillisecond;

void compare_launches(std::span<const Piece> pieces, Twins& twins) {
  std::vector<float> launches;
  for (const Piece& piece : pieces) {
    if (!std::isnan(piece.launch)) launches.push_back(piece.launch);
  }
  twins.launch = quantile(launches, 0.5);
  for (float& launch : launches) launch = std::abs(launch - twins.launch);
  twins.launch_spread = quantile(launches, 0.5);
}

}  // namespace

bool Twins::waits_at_gate(const Piece& piece) const {
  const Nanos ready = piece.start + piece.length;
  return piece.exact != 0 && piece.length > 2 * last.length + kShortestGate && ready > last.start &&
         ready <= last.start + last.length + last.length / 8 + kShortestGate;
}

Twins compare_pieces(std::span<const Piece> pieces, std::vector<Nanos> earlier) {
  Twins twins{.compared = pieces.size() + earlier.size() >= 2};
  if (pieces.empty()) return twins;
  twins.last = pieces.front();
  twins.cycle = pieces.front().cycle;
  std::vector<float> tails;
  std::vector<Nanos>& lengths = earlier;
  lengths.reserve(lengths.size() + pieces.size());
  std::size_t hidden = 0;
  bool overlapped = false;
  Nanos longest = 0;
  for (const Piece& piece : pieces) {
    if (std::tie(piece.start, piece.rank, piece.length) >
        std::tie(twins.last.start, twins.last.rank, twins.last.length))
      twins.last = piece;
    twins.shortest = std::min(twins.shortest, piece.length);
    twins.cycle = std::min(twins.cycle, piece.cycle);
    if (piece.tail > 0) tails.push_back(piece.tail);
    hidden += piece.exact != 0 ? 0 : 1;
    overlapped = overlapped || piece.since_previous != static_cast<float>(piece.length);
    if (piece.exact != 0) longest = std::max(longest, piece.length);
  }
  twins.tail = quantile(tails, 0.5);
  twins.fair = 2 * hidden < lengths.size() + pieces.size();
  // Those that queued were the quicker ones.
  for (const Piece& piece : pieces) lengths.push_back(piece.exact != 0 || !twins.fair ? piece.length : 0);
  twins.usual = quantile(lengths, 0.5);
  twins.since_previous = static_cast<float>(twins.usual);
  if (overlapped) {
    std::vector<float> gaps;
    for (const Piece& piece : pieces) gaps.push_back(piece.since_previous);
    twins.since_previous = quantile(gaps, 0.5);
  }
  if (longest - twins.usual >= threshold::kShortestStall) compare_launches(pieces, twins);
  if (twins.last.exact != 0 && longest > 2 * twins.last.length + kShortestGate) {
    const auto waiting = std::ranges::count_if(pieces, [&](const Piece& piece) { return twins.waits_at_gate(piece); });
    twins.gated = 2 * waiting >= std::ssize(pieces);
  }
  return twins;
}

// The host was late if it launched after the moment by which the rank should have arrived. A host that stalls at the
// start of a long piece has caught up by its end, but it still launched that much later than its twins. A long
// batch may add to that, so the larger part decides.
Origin origin_of(const Piece& piece, const Twins& twins, Nanos excess) {
  if (std::isnan(piece.launch)) return Origin::kUnknown;
  const double size = as_real(excess);
  const double late = piece.launch - twins.launch;
  const bool stalled = excess >= threshold::kShortestStall && piece.launch > size / 2 && late > size / 2 &&
                       late > 8 * twins.launch_spread;
  return stalled || piece.launch > as_real(piece.length) - 0.75 * size ? Origin::kHost : Origin::kGpu;
}

}  // namespace nccl_skew
