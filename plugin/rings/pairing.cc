#include "rings/pairing.h"

#include <utility>

namespace nccl_skew::plugin {
namespace {

constexpr int kLongestStall = 25;               // ten seconds of checkpoints
constexpr std::size_t kMaxUnclaimed = 1 << 15;  // on a channel
// A gap this long, and as many broadcasts, is no coincidence.
constexpr std::uint64_t kRunOfBroadcasts = kRingSlots / 2;
// A host cannot launch this far ahead, so the burst before such a gap had ended when the next was called.
constexpr std::uint32_t kLongGap = 2048;

}  // namespace

void Pairing::add(Claim claim) {
  const std::uint64_t ordinal = claim.ordinal;
  early_.emplace(ordinal, std::move(claim));
}

void Pairing::add(const RingStamp& stamp) {
  if (lost_) return;
  if (stamp.channel >= lanes_.size()) lanes_.resize(stamp.channel + 1U);
  auto& stamps = stamp.stop ? lanes_[stamp.channel].stops : lanes_[stamp.channel].starts;
  stamps.push_back(stamp);
  lost_ = stamps.size() > kMaxUnclaimed;
}

void Pairing::begin(std::uint64_t first, GpuTime polled) {
  next_ = first;
  earliest_ = polled + 1;
}

void Pairing::checkpoint() {
  const bool stalled = begun() && !early_.empty() && early_.begin()->first != next_;
  stalled_ = stalled ? stalled_ + 1 : 0;
  lost_ = lost_ || stalled_ > kLongestStall;
}

void Pairing::next_kernel(std::uint64_t batch) {
  batch_ = batch;
  earliest_ = std::max(earliest_, last_stop_);
  for (Lane& lane : lanes_) {
    lane.send = 0;
    while (!lane.starts.empty() && lane.starts.front().stamp < earliest_) lane.starts.pop_front();
    while (!lane.stops.empty() && lane.stops.front().stamp < earliest_) lane.stops.pop_front();
  }
}

void Pairing::try_to_recover(const Holes& holes) {
  const Holes before = std::exchange(last_, holes);
  recovering_ = adrift_ && holes.gaps != before.gaps && holes.count - before.count >= kLongGap;
  adrift_ = adrift_ && !recovering_;
}

// Null if it has not come yet. Its count is zero if it was overwritten.
const RingStamp* Pairing::take_start(const Claim& claim, Claim::Place& place) {
  Lane& lane = lanes_[place.channel];
  if (claim.function == Function::kRecv && lane.send != 0 && lane.send + 1 == claim.ordinal &&
      lane.send_slot == place.slot)
    return &lane.send_start;
  auto& starts = lane.starts;
  while (!starts.empty() && (starts.front().stamp < earliest_ || starts.front().seen < claim.not_before))
    starts.pop_front();
  if (starts.empty()) return nullptr;

  const std::uint32_t holes = claim.holes.count - std::exchange(lane.holes, claim.holes.count);
  std::uint64_t& unread = starts.front().unread;
  // A lane's first gap may also hold works from before the diversion.
  const bool first_use = !std::exchange(lane.used, true);
  const bool all_holes = first_use ? holes >= kRunOfBroadcasts : holes >= unread && unread >= kRunOfBroadcasts;
  const bool after_gap = std::exchange(lane.gaps, claim.holes.gaps) != claim.holes.gaps;
  if (recovering_ || (after_gap && unread > 0)) {
    const bool begins_burst =
        unread > 0 && starts.front().follows_hole && (first_use || recovering_ || holes >= unread);
    adrift_ = !begins_burst;
    taken_ = adrift_ ? RingStamp{} : starts.front();
    if (!adrift_) starts.pop_front();
  } else if (unread > 0 && holes == 0 && !claim.holes.replayed) {
    --unread;
    taken_ = {};
  } else if (unread == 0 || (all_holes && !claim.holes.replayed)) {
    taken_ = starts.front();
    starts.pop_front();
  } else {
    lost_ = true;
    return nullptr;
  }
  if (claim.function == Function::kSend)
    std::tie(lane.send, lane.send_slot, lane.send_start) = std::tie(claim.ordinal, place.slot, taken_);
  return &taken_;
}

void Pairing::advance(const Claim& claim, Claim::Place& place, Sink& sink) {
  if (adrift_ && !std::exchange(place.over, true)) sink.miss(claim.serial);
  if (place.over || place.channel >= lanes_.size()) return;
  if (place.count == 0) {
    const RingStamp* start = take_start(claim, place);
    if (start == nullptr) return;
    place.count = start->count;
    place.over = place.count == 0;
    if (place.over) return sink.miss(claim.serial);
    sink.stamp(claim.serial, *start);
  }
  const auto& stops = lanes_[place.channel].stops;
  const auto stop = std::ranges::lower_bound(stops, place.count, {}, &RingStamp::count);
  if (stop == stops.end()) return;
  place.over = true;
  if (stop->count != place.count) return sink.miss(claim.serial);
  last_stop_ = std::max(last_stop_, stop->stamp);
  sink.stamp(claim.serial, *stop);
}

void Pairing::pair(Sink& sink) {
  for (; begun() && !early_.empty() && early_.begin()->first == next_; ++next_) {
    ready_.push_back(std::move(early_.extract(early_.begin()).mapped()));
    stalled_ = 0;
  }
  while (!lost_ && !ready_.empty()) {
    if (ready_.front().batch != batch_) {
      next_kernel(ready_.front().batch);
      try_to_recover(ready_.front().holes);
    }
    lost_ = ready_.front().holes.garbled;
    // A kernel's operations may run together.
    for (auto claim = ready_.begin(); !lost_ && claim != ready_.end() && claim->batch == batch_; ++claim) {
      for (auto place = claim->places.begin(); !lost_ && place != claim->places.end(); ++place)
        advance(*claim, *place, sink);
    }
    const std::size_t before = ready_.size();
    while (!ready_.empty() && ready_.front().batch == batch_ &&
           std::ranges::all_of(ready_.front().places, &Claim::Place::over))
      ready_.pop_front();
    if (ready_.size() == before && !adrift_) break;
  }
  if (!lost_) return;
  for (const Claim& claim : std::exchange(ready_, {})) sink.miss(claim.serial);
  for (const auto& [ordinal, claim] : std::exchange(early_, {})) sink.miss(claim.serial);
  lanes_.clear();
}

}  // namespace nccl_skew::plugin
