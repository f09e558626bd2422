#include "rings/poller.h"

#include <utility>

#include "process/thread.h"

namespace nccl_skew::plugin {
namespace {

// A ring holds 64 works, and the promptest polls bound the GPU's timer.
constexpr Nanos kShortestPause = 50 * kMicrosecond;
constexpr Nanos kLongestPause = 1 * kMillisecond;
constexpr Nanos kPausePerPoll = 20;  // so that polling takes a twentieth of a core
constexpr Nanos kQuietAfter = 1 * kSecond;
constexpr std::uint64_t kPollsPerSearch = 8;  // for channels that come into use
constexpr std::size_t kMaxWaiting = 1 << 19;  // beyond it the rings are left to be overwritten, which is noticed

}  // namespace

void RingPoller::watch(std::uint32_t communicator, std::uint64_t first, const Rings& rings,
                       const std::atomic<std::uint64_t>& announced, const std::atomic<bool>& in_gap) {
  const std::lock_guard lock(mutex_);
  copy_.resize(2 * kRingChannels);
  running_ = running_ || start_background_thread("nccl-skew-rings", [this] { run(); });
  news_.diversions.push_back({communicator, first, running_});
  if (running_)
    watched_[communicator] = {.rings = rings, .announced = &announced, .in_gap = &in_gap, .busy = raw_now()};
  changed_.notify_all();
}

void RingPoller::forget(std::uint32_t communicator) {
  const std::lock_guard lock(mutex_);
  watched_.erase(communicator);
}

RingPoller::News RingPoller::take(bool look) {
  const std::lock_guard lock(mutex_);
  for (int copies = look ? 2 : 0; copies > 0; --copies) {
    for (auto& [communicator, watched] : watched_) poll(communicator, watched, kRingChannels);
  }
  return std::exchange(news_, {});
}

void RingPoller::settle(std::uint32_t communicator, std::uint64_t operations) {
  const std::lock_guard lock(mutex_);
  if (const auto found = watched_.find(communicator); found != watched_.end()) found->second.settled = operations;
}

void RingPoller::poll(std::uint32_t communicator, Watched& watched, std::size_t channels) {
  const std::span starts = std::span(copy_).first(channels);
  const std::span stops = std::span(copy_).last(channels);
  if (news_.stamps.size() > kMaxWaiting || !watched.rings.read(starts, stops)) return;
  const RawTime seen = raw_now();
  for (std::size_t channel = 0; channel < channels; ++channel) {
    auto& [started, stopped] = watched.cursors[channel];
    const auto number = static_cast<std::uint8_t>(channel);
    started.take(starts[channel], {communicator, number, false, seen}, news_.stamps);
    stopped.take(stops[channel], {communicator, number, true, seen}, news_.stamps);
    if (started.used()) watched.channels = std::max(watched.channels, channel + 1);
  }
}

void RingPoller::run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !watched_.empty(); });
    const RawTime now = raw_now();
    bool polled = false;
    for (auto& [communicator, watched] : watched_) {
      if (watched.announced->load(std::memory_order_relaxed) != watched.settled) watched.busy = now;
      if (now - watched.busy > (watched.in_gap->load(std::memory_order_relaxed) ? 0 : kQuietAfter)) continue;
      poll(communicator, watched, watched.polls++ % kPollsPerSearch == 0 ? kRingChannels : watched.channels);
      polled = true;
    }
    lock.unlock();
    const Nanos pause = polled ? kPausePerPoll * (raw_now() - now) : kLongestPause;
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::clamp(pause, kShortestPause, kLongestPause)));
  }
}

}  // namespace nccl_skew::plugin
