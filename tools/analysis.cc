#include "analysis.h"

#include <deque>
#include <utility>

#include "align/aligner.h"
#include "attribute/attribution.h"
#include "examiners.h"
#include "match/matcher.h"
#include "match/screen.h"

namespace nccl_skew {

class Analysis::Stages {
 public:
  Stages(const Job& job, const Options& options, SegmentObserver observer, std::optional<Nanos> window)
      : job_(job),
        options_(options),
        observer_(std::move(observer)),
        window_(window),
        aligner_(job),
        matcher_(job, aligner_.origins(), window ? Matcher::kLive : Matcher::kAfterwards),
        screen_(job),
        examiners_(make_examiners(job, options)) {
    evidence_.timers.resize(job.ranks.size());
    evidence_.clocks.resize(job.hosts.size());
    evidence_.statuses.resize(job.hosts.size());
    attributions_.emplace_back(job, options);
  }

  void digest(std::optional<Nanos> read_to) {
    for (const Aside& aside : std::exchange(evidence_.asides, {})) {
      for (const auto& examiner : examiners_) examiner->take(aside);
    }
    while (auto segment = matcher_.next_segment(read_to)) process(std::move(*segment));
    // An idle or hung job gives no segments, and its clocks are still sampled.
    if (window_ && read_to) aligner_.forget(evidence_, *read_to - Matcher::kLive.horizon);
  }

 private:
  friend class Analysis;

  // Sums cannot forget, so a moving window is two attributions that start half a window apart.
  void move_window(Nanos time) {
    if (!youngest_began_) youngest_began_ = time;
    if (time - *youngest_began_ < *window_ / 2) return;
    youngest_began_ = time;
    if (attributions_.size() == 2) attributions_.pop_front();
    attributions_.emplace_back(job_, options_);
  }

  void attribute(Segment& segment, const Alignment& alignment) {
    if (attributions_.size() == 2) {
      attributions_.back().add(segment, alignment);
      for (Operation& operation : segment.operations) {
        for (Visit& visit : operation.visits) visit.blame = {};
      }
    }
    attributions_.front().add(segment, alignment);
    for (const auto& examiner : examiners_) examiner->observe(segment, alignment);
    if (observer_) observer_(segment, alignment);
  }

  void process(Segment whole) {
    constexpr int kMaxJumps = 16;  // in one segment
    screen_.apply(whole);
    gather_all_to_alls(job_, whole);
    if (whole.operations.empty()) return;
    if (window_) move_window(whole.operations.front().seen);
    const Nanos end = whole.operations.back().seen;
    std::vector<Segment> parts;  // the earliest last
    parts.push_back(std::move(whole));
    for (int jumps = 0; !parts.empty();) {
      if (auto rest = jumps < kMaxJumps ? aligner_.split_at_jump(parts.back(), evidence_) : std::nullopt) {
        parts.insert(parts.end() - 1, std::move(*rest));
        ++jumps;
        continue;
      }
      attribute(parts.back(), aligner_.align(parts.back(), evidence_));
      parts.pop_back();
    }
    aligner_.forget(evidence_, end);
  }

  const Job& job_;
  const Options& options_;
  const SegmentObserver observer_;
  const std::optional<Nanos> window_;
  Evidence evidence_;
  Aligner aligner_;
  Matcher matcher_;
  Screen screen_;
  std::deque<Attribution> attributions_;  // the oldest first
  std::optional<Nanos> youngest_began_;
  std::vector<std::unique_ptr<Examiner>> examiners_;
};

Analysis::Analysis(const Job& job, const Options& options, SegmentObserver observer, std::optional<Nanos> window)
    : stages_(std::make_unique<Stages>(job, options, std::move(observer), window)) {}
Analysis::~Analysis() = default;

Intake& Analysis::intake() { return stages_->matcher_; }
Evidence& Analysis::evidence() { return stages_->evidence_; }
const std::vector<RawTime>& Analysis::origins() const { return stages_->aligner_.origins(); }
void Analysis::digest(std::optional<Nanos> read_to) { stages_->digest(read_to); }

Report Analysis::conclude(const Losses& losses) const {
  Report report = stages_->attributions_.front().conclude(losses);
  for (const auto& examiner : stages_->examiners_) examiner->conclude(report);
  return report;
}

Report analyse(Source& source, const Options& options, const SegmentObserver& observer) {
  Analysis analysis(source.job(), options, observer);
  for (bool more = true; more;) {
    const std::optional<Nanos> read_to = source.advance(analysis.origins(), analysis.intake(), analysis.evidence());
    more = read_to.has_value();
    analysis.digest(read_to);
  }
  return analysis.conclude(source.losses());
}

}  // namespace nccl_skew
