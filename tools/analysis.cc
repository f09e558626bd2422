#include "analysis.h"

#include <deque>
#include <utility>

#include "align/aligner.h"
#include "attribute/attribution.h"
#include "examiners.h"
#include "match/dealer.h"
#include "match/matcher.h"
#include "match/screen.h"
#include "model/memory.h"
#include "model/parallel.h"
#include "model/progress.h"

namespace nccl_skew {

class Analysis::Stages {
 public:
  Stages(const Shard& shard, const Options& options, SegmentObserver observer, std::optional<Nanos> window)
      : shard_(shard),
        team_(shard.team()),
        options_(options),
        observer_(std::move(observer)),
        window_(window),
        pacing_(window ? kLive : kAfterwards),
        aligner_(shard),
        matcher_(shard, aligner_.origins()),
        dealer_(shard, pacing_),
        screen_(shard.job()),
        graph_(shard),
        examiners_(make_examiners(shard, options)) {
    evidence_.timers.resize(shard.job().ranks.size());
    evidence_.clocks.resize(shard.job().hosts.size());
    evidence_.statuses.resize(shard.job().hosts.size());
    attributions_.emplace_back(shard, options, graph_);
  }

  void digest(std::optional<Nanos> read_to) {
    pass_on_asides();
    dealer_.add(matcher_.settle(read_to ? *read_to - pacing_.horizon : kMaxTime), matcher_.batched(),
                matcher_.overlapped());
    while (auto segment = dealer_.next_segment(read_to, matcher_.wiring().held())) process(std::move(*segment));
    // An idle or hung job gives no segments, and its clocks are still sampled.
    if (read_to) aligner_.forget(evidence_, *read_to - pacing_.horizon - (window_ ? 0 : kAfterwards.horizon));
  }

 private:
  friend class Analysis;

  void pass_on_asides() {
    std::vector<Aside> asides;
    const auto examine = [&](const Aside& aside) {
      for (const auto& examiner : examiners_) examiner->take(aside);
    };
    for (Aside& aside : std::exchange(evidence_.asides, {}))
      std::holds_alternative<trace::KernelActivity>(aside.record) ? examine(aside) : asides.push_back(std::move(aside));
    asides = team_.to_leader(std::move(asides));
    std::ranges::stable_sort(asides, {}, &Aside::process);
    std::ranges::for_each(asides, examine);
  }

  // Sums cannot forget, so a moving window is two attributions that start half a window apart.
  void move_window(Nanos time) {
    if (!youngest_began_) youngest_began_ = time;
    if (time - *youngest_began_ < *window_ / 2) return;
    youngest_began_ = time;
    if (attributions_.size() == 2) attributions_.pop_front();
    attributions_.emplace_back(shard_, options_, graph_);
  }

  void attribute(const Layout& layout, const Alignment& alignment) {
    const std::vector<Outcome> outcomes = survey(layout, options_);
    graph_.extend(layout, outcomes, alignment);
    if (attributions_.size() == 2) {
      attributions_.back().add(layout, outcomes, alignment);
      for (Operation& operation : layout.operations()) {
        for (Visit& visit : operation.visits) visit.blame = {};
      }
      for (std::vector<Stay>& stays : graph_.stays().by_rank) {
        for (Stay& stay : stays) stay.node = {.arrival = stay.node.arrival};
      }
    }
    attributions_.front().add(layout, outcomes, alignment);
    graph_.release();
    for (const auto& examiner : examiners_) examiner->observe(layout, outcomes);
    if (!observer_) return;
    assemble(layout);
    if (team_.leads()) observer_(layout.segment(), alignment);
  }

  void process(Segment segment) {
    constexpr int kMaxJumps = 16;  // in one segment
    Layout layout(shard_, segment);
    dealer_.mark_firsts(layout);
    screen_.apply(layout);
    matcher_.wiring().connect(layout);
    gather_all_to_alls(layout);
    const Stretch span = span_of(layout);
    if (span.end < span.begin) return;
    if (window_) move_window(span.begin);

    std::vector<Segment> later;  // the earliest last
    for (int jumps = 0;;) {
      auto result = aligner_.align(layout, evidence_, jumps < kMaxJumps);
      if (auto* rest = std::get_if<Segment>(&result)) {
        later.push_back(std::move(*rest));
        ++jumps;
      } else {
        attribute(layout, std::get<Alignment>(result));
        if (later.empty()) break;
        segment = std::move(later.back());
        later.pop_back();
      }
      layout = Layout(shard_, segment);
    }
    aligner_.forget(evidence_, span.end, segment.crowded);
    if (!observer_) matcher_.recycle(segment);
  }

  const Shard& shard_;
  Team& team_;
  const Options& options_;
  const SegmentObserver observer_;
  const std::optional<Nanos> window_;
  const Pacing pacing_;
  Evidence evidence_;
  Aligner aligner_;
  Matcher matcher_;
  Dealer dealer_;
  Screen screen_;
  Graph graph_;
  std::deque<Attribution> attributions_;  // the oldest first
  std::optional<Nanos> youngest_began_;
  std::vector<std::unique_ptr<Examiner>> examiners_;
};

Analysis::Analysis(const Shard& shard, const Options& options, SegmentObserver observer, std::optional<Nanos> window)
    : stages_(std::make_unique<Stages>(shard, options, std::move(observer), window)) {}
Analysis::~Analysis() = default;

Intake& Analysis::intake() { return stages_->matcher_; }
Evidence& Analysis::evidence() { return stages_->evidence_; }
const std::vector<RawTime>& Analysis::origins() const { return stages_->aligner_.origins(); }
void Analysis::digest(std::optional<Nanos> read_to) { stages_->digest(read_to); }

void Analysis::hand_in() {
  stages_->evidence_ = {};
  Segment none;
  stages_->matcher_.recycle(none);
  stages_->attributions_.front().hand_in();
  for (const auto& examiner : stages_->examiners_) examiner->hand_in();
}

Report Analysis::conclude(const Losses& losses) const {
  Report report = stages_->attributions_.front().conclude(losses);
  for (const auto& examiner : stages_->examiners_) examiner->conclude(report);
  return report;
}

Report analyse(Source& source, const Options& options, const SegmentObserver& observer) {
  keep_freed_memory();
  const Readers* readers = source.readers();
  std::size_t threads = 1;
  if (readers != nullptr) {
    const std::size_t process = readers->transport != nullptr ? readers->transport->me() : 0;
    threads = std::clamp<std::size_t>(std::ranges::count(readers->processes, process), 1, thread_count());
  }
  Report report;
  const ProgressTask task("analysing", 0);
  Team::run(threads, readers != nullptr ? readers->transport : nullptr, [&](Team& team) {
    const Shard shard(source.job(), team, readers != nullptr ? readers->processes : std::vector<Index>());
    constexpr std::size_t kManyRanks = 256;
    constexpr std::size_t kBytesPerVisit = 1200;  // at the peak, with what its rank keeps over the run
    if (readers != nullptr && source.job().ranks.size() >= kManyRanks)
      prefer_huge_pages(segment_visits(source.job()) / source.job().ranks.size() * shard.ranks().size() *
                        kBytesPerVisit);
    std::unique_ptr<Source> part = source.part(shard);
    Source& own = part ? *part : source;
    Analysis analysis(shard, options, observer);
    for (bool more = true; more;) {
      const std::optional<Nanos> read_to = own.advance(analysis.origins(), analysis.intake(), analysis.evidence());
      more = read_to.has_value();
      analysis.digest(read_to);
    }
    const Losses losses = own.losses();
    part.reset();
    analysis.hand_in();
    if (team.leads()) report = analysis.conclude(losses);
  });
  return report;
}

}  // namespace nccl_skew
