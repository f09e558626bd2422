// Each link's times and bytes through the run, to set beside the switches' counters.
#pragma once

#include <unordered_map>

#include "link_table.h"
#include "parallel/layout.h"

namespace nccl_skew {

// Equal for the operations of one communicator that move about as much.
std::uint64_t kind_of(const Operation& operation, const Outcome& outcome);
// Equal for messages whose times can be compared, in proportion to their weights.
std::uint64_t site_of(const Layout& layout, const Wire& wire);
inline double weight_of(std::uint64_t bytes) { return as_real(std::max<std::uint64_t>(bytes, 4096)); }

class LinkSeriesMeter {
 public:
  static constexpr std::size_t kMostBins = 256;  // beyond which they become twice as long
  static constexpr Nanos kShortestBin = 250 * kMillisecond;

  explicit LinkSeriesMeter(const Options& options) : options_(options) {}

  void add(const Layout& layout, std::span<const Outcome> outcomes);
  void hand_in(Workers& workers) { workers.hand_in(series_.links); }
  LinkSeries series() const;

 private:
  bool cover(Stretch span);
  std::size_t bin_of(Nanos time) const;
  LinkSeries::Cell& cell(const Link& link, Nanos time);
  void add_times(const Layout& layout, std::span<const Outcome> outcomes);
  void add_bytes(const Layout& layout, std::span<const Outcome> outcomes);

  const Options& options_;
  LinkSeries series_;
  std::unordered_map<std::uint64_t, double>
      paces_;  // a sound link's time for a byte, by the sites that this shard owns
  std::map<Link, std::map<std::uint64_t, float>> volumes_;  // the bytes of one operation, by its kind
};

}  // namespace nccl_skew
