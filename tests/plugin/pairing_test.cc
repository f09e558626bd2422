// A made-up GPU writes rings as NCCL's kernels do, and the plugin reads them at random moments.
#include "rings/pairing.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace nccl_skew::plugin {
namespace {

class World final : public Pairing::Sink {
 public:
  World(unsigned seed, unsigned works_between_looks) : random_(seed), pace_(works_between_looks) {
    pairing_.begin(1, {});
  }

  void run(int kernels) {
    for (int kernel = 0; kernel < kernels; ++kernel) {
      const unsigned channels = 1 + random_() % kChannels;
      if (random_() % 4 == 0) {  // a hidden broadcast takes a count, and stamps nothing
        ++holes_;
        for (unsigned channel = 0; channel < channels; ++channel) ++counts_[channel];
      } else {
        stamp_kernel(channels);
      }
      if (random_() % pace_ == 0) look();
    }
    look();
    look();
  }

  // Bursts of 256 kernels. During those in `unwatched` nobody looks at the rings at first.
  void run_bursts(int bursts, const std::set<int>& unwatched) {
    for (int burst = 0; burst < bursts; ++burst) {
      const unsigned blind = unwatched.contains(burst) ? 65 + random_() % 300 : 0;
      for (unsigned kernel = 0; kernel < 256; ++kernel) {
        stamp_kernel(1 + random_() % kChannels);
        if (kernel >= blind && random_() % pace_ == 0) look();
      }
      for (int looks = 0; looks < 2; ++looks) look();
      ++gaps_;
      for (int kernel = 0; kernel < 3000; ++kernel, ++holes_) {
        for (unsigned channel = 0, used = 1 + random_() % kChannels; channel < used; ++channel) ++counts_[channel];
      }
    }
  }

  using Key = std::tuple<std::uint64_t, unsigned, bool>;  // an operation, a channel, and whether it is the stop
  std::map<Key, Nanos> truth;
  std::map<Key, Nanos> given;
  std::set<std::uint64_t> missed;

 private:
  static constexpr unsigned kChannels = 3;

  void stamp_kernel(unsigned channels) {
    ++serial_;
    Claim claim{serial_, serial_, serial_, Function::kAllReduce, {now_}, {.count = holes_, .gaps = gaps_}};
    for (const bool stop : {false, true}) {
      for (unsigned channel = 0; channel < channels; ++channel) {
        if (!stop) claim.places.push_back({static_cast<std::uint8_t>(channel)});
        const std::uint64_t count = stop ? counts_[channel] : ++counts_[channel];
        auto& slot = rings_[channel][stop ? 1 : 0][count % kRingSlots];
        slot.count = count;
        slot.stamp = {truth[{serial_, channel, stop}] = now_ += 1 + static_cast<Nanos>(random_() % 100)};
      }
    }
    pairing_.add(std::move(claim));
  }

  void look() {
    std::vector<RingStamp> stamps;
    for (unsigned channel = 0; channel < kChannels; ++channel) {
      for (const unsigned side : {0U, 1U})
        cursors_[channel][side].take(rings_[channel][side],
                                     {0, static_cast<std::uint8_t>(channel), side == 1, {++now_}}, stamps);
    }
    for (const RingStamp& one : stamps) pairing_.add(one);
    pairing_.pair(*this);
  }

  void stamp(std::uint64_t serial, const RingStamp& one) override {
    given[{serial, one.channel, one.stop}] = one.stamp.ns;
  }
  void miss(std::uint64_t serial) override { missed.insert(serial); }

  std::mt19937 random_;
  unsigned pace_;
  Pairing pairing_;
  std::array<std::array<Ring, 2>, kChannels> rings_{};
  std::array<std::array<RingCursor, 2>, kChannels> cursors_;
  std::array<std::uint64_t, kChannels> counts_{};
  std::uint64_t serial_ = 0;
  std::uint32_t holes_ = 0;
  std::uint32_t gaps_ = 0;
  Nanos now_ = 1000;
};

TEST(Pairing, EveryOperationGetsItsOwnStampsAmongUnstampedWorks) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    World world(seed, 3);
    world.run(400);
    ASSERT_EQ(world.given, world.truth) << seed;
  }
}

TEST(Pairing, WhenTheRingsAreOverrunNoOperationGetsAnothersStamp) {
  std::size_t missed = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    World world(seed, 20 + seed);
    world.run(400);
    for (const auto& [key, stamp] : world.given) {
      ASSERT_TRUE(stamp == world.truth.at(key) || world.missed.contains(std::get<0>(key))) << seed;
    }
    missed += world.missed.size();
  }
  EXPECT_GT(missed, 0U);
}

TEST(Pairing, EveryOperationOfEveryBurstGetsItsOwnStamps) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    World world(seed, 3);
    world.run_bursts(5, {});
    ASSERT_EQ(world.given, world.truth) << seed;
  }
}

TEST(Pairing, ABurstWhoseStartIsOverrunIsLostAlone) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    World world(seed, 3);
    world.run_bursts(6, {1, 3, 4});
    for (const auto& [key, stamp] : world.truth) {
      const std::uint64_t serial = std::get<0>(key);
      const std::uint64_t burst = (serial - 1) / 256;
      ASSERT_EQ(world.missed.contains(serial), burst == 1 || burst == 3 || burst == 4) << seed << " " << serial;
      ASSERT_TRUE(world.missed.contains(serial) || world.given[key] == stamp) << seed << " " << serial;
    }
  }
}

}  // namespace
}  // namespace nccl_skew::plugin
