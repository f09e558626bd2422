#include "scenario.h"

namespace nccl_skew::scenario {
namespace {

// For its first 30 s it gives sizes on which the ranks disagree. It may admit that.
class VagueAtFirst final : public Source, Intake {
 public:
  static constexpr Nanos kUntil = 30 * kSecond;

  VagueAtFirst(Source& source, bool admits) : source_(source), admits_(admits) {}

  const Job& job() const override { return source_.job(); }
  Losses losses() const override { return source_.losses(); }
  Capabilities capabilities() const override {
    Capabilities sees = source_.capabilities();
    sees.exact_sizes = !(vague_ && admits_);
    return sees;
  }
  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    intake_ = &intake;
    vague_ = read_to_ < kUntil;
    return read_to_ = source_.advance(origins, *this, evidence);
  }

 private:
  void take(const Call& call) override {
    Call given = call;
    given.bytes += vague_ ? call.rank : 0;
    intake_->take(given);
  }
  void take(Index process, const trace::Transfer& transfer) override { intake_->take(process, transfer); }

  Source& source_;
  bool admits_;
  bool vague_ = true;
  std::optional<Nanos> read_to_;
  Intake* intake_ = nullptr;
};

TEST(Capabilities, ThatChangeDuringARunHoldForTheirOwnSegments) {
  const sim::Scratch scratch;
  sim::simulate({.steps = 400, .piece = 300 * kMs}, scratch.path());
  for (const bool admits : {true, false}) {
    const OpenedJob opened = open_job({scratch.path()}, "");
    VagueAtFirst source(*opened.source, admits);
    std::vector<bool> exact;
    const Report report = analyse(source, {}, [&](const Segment& segment, const Alignment&) {
      exact.push_back(segment.sees.exact_sizes);
      EXPECT_FALSE(admits && segment.operations.front().seen < VagueAtFirst::kUntil && exact.back());
    });
    ASSERT_GT(exact.size(), 2U);
    EXPECT_TRUE(exact.back());
    EXPECT_EQ(report.sees.exact_sizes, !admits);
    EXPECT_EQ(report.measured == report.collectives, admits);
  }
}

}  // namespace
}  // namespace nccl_skew::scenario
