#include "record/assembler.h"

#include <gtest/gtest.h>

namespace nccl_skew::plugin {
namespace {

TEST(Assembler, PairingWaitsForWhatNcclStillPollsForButNotForWhatItPassedOver) {
  static auto* const poller = new RingPoller;
  static const std::atomic<std::uint64_t> announced = 0;
  static const std::atomic<bool> in_gap = false;
  trace::StreamWriter out(1, [](trace::Section, const std::string&) { return true; });
  Assembler assembler(out);
  const auto tell = [&](const auto& event) { assembler.consume(std::as_bytes(std::span(&event, 1))); };
  const auto stamp = [&](std::uint64_t serial, Nanos time) {
    for (const Kind kind : {Kind::kChannel, Kind::kChannelStop}) tell(StampEvent{{kind, 0, serial}, {time}});
    assembler.settle();
  };
  // The third is diverted. It is garbled, so its communicator is lost as soon as pairing comes to it.
  for (const std::uint64_t serial : {1, 2, 3}) {
    OperationEvent event{};
    event.handle = {Kind::kOperation, 0, serial};
    event.batch = event.ordinal = serial;
    event.channels = 1;
    event.holes.garbled = serial == 3;
    tell(event);
  }
  stamp(3, 1);  // a placeholder
  poller->watch(0, 3, Rings(), announced, in_gap);
  for (int round = 0; round < 3; ++round) assembler.pair(*poller, false);
  EXPECT_FALSE(assembler.lost_a_communicator());

  stamp(2, kSecond);
  assembler.pair(*poller, false);
  EXPECT_TRUE(assembler.lost_a_communicator());
}

}  // namespace
}  // namespace nccl_skew::plugin
