#include "sources/telemetry/samples.h"

#include <gtest/gtest.h>

#include <random>

#include "sources/telemetry/gnmic.h"
#include "util/numbers.h"

namespace nccl_skew {
namespace {

TEST(SwitchCounters, WrapsAreFollowedAndNoResetBlankOrGapInventsARise) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937_64 draw(seed);
    const std::uint64_t mask = seed % 2 == 0 ? UINT32_MAX : UINT64_MAX;
    std::uint64_t count = mask - draw() % 20'000'000;
    std::map<Nanos, std::uint64_t> totals{{0, 0}};
    std::vector<Samples::Sample> samples;
    const Nanos reset = 45 + static_cast<Nanos>(draw() % 10);
    const Nanos blank = 60 + static_cast<Nanos>(draw() % 10);
    for (Nanos second = 1; second < 100; ++second) {
      const std::uint64_t rise = 900'000 + draw() % 100'000;
      totals[second] = totals[second - 1] + rise;
      count = second == reset ? 0 : (count + rise) & mask;
      if (second < 80 || second > 90) samples.push_back({WallTime{second * kSecond}, second == blank ? 0 : count});
    }
    Nanos covered = 0;
    for (const Counter::Span& span : spans_of(Signal::kOctetsOut, samples)) {
      ASSERT_EQ(span.value, as_real(totals[span.end.ns / kSecond] - totals[span.begin.ns / kSecond])) << seed;
      covered += span.end - span.begin;
    }
    EXPECT_EQ(covered, (98 - 1 - 12) * kSecond) << seed;
  }
}

TEST(SwitchCounters, ABusyCounterThatIsResetFromItsUpperHalfHasNotWrapped) {
  std::vector<Samples::Sample> samples;
  for (const std::uint64_t count : {3'000'000'000U, 3'000'000'005U, 2U, 3U})
    samples.push_back({WallTime{(std::ssize(samples) + 1) * kSecond}, count});
  const std::vector<Counter::Span> spans = spans_of(Signal::kErrorsIn, samples);
  ASSERT_EQ(spans.size(), 2U);
  EXPECT_EQ(spans[0].value + spans[1].value, 6);
}

SwitchTelemetry read(const std::vector<std::string>& lines) {
  Samples samples;
  GnmicReader reader(samples);
  for (const std::string& line : lines) reader.take_line(line);
  reader.finish();
  return samples.digest();
}

TEST(Gnmic, AWholeContainerIsReadAsItsLeavesAreInEitherFormat) {
  const std::string nested =
      R"({"source":"[fd00::1]:6030","timestamp":AT,"updates":[{"Path":"openconfig-qos:qos/interfaces/interface[interface-id=Et1/2]","values":{"qos/interfaces/interface":{"output":{"queues":{"queue":[{"name":"3","state":{"max-queue-len":"77"}}]}}}}}]})";
  const std::string flat =
      R"([{"timestamp":AT,"tags":{"source":"[fd00::1]:6030","interface_interface-id":"Et1/2"},"values":{"/qos/interfaces/interface/output/queues/queue.0/name":"3","/qos/interfaces/interface/output/queues/queue.0/state/max-queue-len":7.7e1}}])";
  for (const std::string& form : {nested, flat}) {
    const auto at = [&](const char* time) { return std::string(form).replace(form.find("AT"), 2, time); };
    const std::vector<Counter> counters = read({at("1000"), at("2000")}).switches.at("fd00::1").at("Et1/2").counters;
    ASSERT_EQ(counters.size(), 1U);
    EXPECT_EQ(std::tuple(counters[0].queue, counters[0].signal, counters[0].spans.at(0).value),
              std::tuple("3", Signal::kPeakDepth, 77));
  }
}

TEST(Gnmic, ADamagedMessageSpoilsNoOther) {
  const auto line = [](int second) {
    return R"({"source":"s","timestamp":)" + std::to_string(second * kSecond) +
           R"(,"prefix":"interfaces/interface[name=e]/state","updates":[{"Path":"counters/out-octets","values":{"x":5}}]})";
  };
  std::mt19937 draw(1);
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = line(1).replace(11, 1, "t");
    for (int i = 0; i < 3; ++i) damaged[draw() % damaged.size()] = std::string_view(R"([]{}",:=/.\9-)").at(draw() % 13);
    damaged.resize(damaged.size() - (round % 2 == 0 ? 0 : draw() % damaged.size()));
    ASSERT_EQ(read({line(1), damaged, line(2), line(3)}).switches.at("s").at("e").counters.at(0).spans.size(), 2U)
        << damaged;
  }
}

}  // namespace
}  // namespace nccl_skew
