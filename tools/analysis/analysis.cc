#include "analysis.h"

#include <deque>
#include <utility>

#include "align/align.h"
#include "diagnose/diagnose.h"
#include "match/match.h"
#include "parallel/threads.h"
#include "util/memory.h"
#include "util/progress.h"

namespace nccl_skew {

class Analysis::Stages {
 public:
  Stages(const Shard& shard, const Options& options, SegmentObserver observer, std::optional<Nanos> window)
      : shard_(shard),
        options_(options),
        observer_(std::move(observer)),
        window_length_(window),
        aligner_(shard),
        matching_(shard, aligner_.origins(), window ? kLive : kAfterwards),
        bursts_(shard, options, aligner_.origins()),
        graph_(shard),
        meters_(shard, options) {
    evidence_.timers.resize(shard.job().ranks.size());
    evidence_.clocks.resize(shard.job().hosts.size());
    evidence_.statuses.resize(shard.job().hosts.size());
    windows_.emplace_back(shard, options, graph_, meters_.timelines());
  }

  void digest(std::optional<Nanos> read_to, const Capabilities& sees) {
    sees_ = sees & sees_.value_or(sees);
    matching_.settle(read_to, sees);
    bursts_.take(matching_.take_gaps(), evidence_.telemetry);
    meters_.take(std::exchange(evidence_.telemetry, {}));
    while (auto segment = matching_.next_segment()) process(std::move(*segment));
    count_gaps(!read_to);
    // An idle or hung job gives no segments, and its clocks are still sampled.
    if (read_to) aligner_.forget(evidence_, *read_to - (window_length_ ? kLive.horizon : 2 * kAfterwards.horizon));
  }

  void hand_in() {
    evidence_ = {};
    Segment none;
    matching_.recycle(none);
    windows_.front().attribution.hand_in();
    meters_.hand_in();
    bursts_.hand_in();
  }

  Report conclude(const Losses& losses) const {
    Measurements measured = meters_.read(windows_.front().attribution, losses);
    measured.report.sees = sees_.value_or(Capabilities{});
    measured.report.unseen_pauses = bursts_.unseen();
    return diagnose(std::move(measured), *windows_.front().clocks);
  }

 private:
  friend class Analysis;

  // What findings are made from.
  struct Window {
    Attribution attribution;
    std::optional<ClockJudge> clocks;  // the leader's

    Window(const Shard& shard, const Options& options, Graph& graph, const Timelines& timelines)
        : attribution(shard, options, graph, timelines) {
      if (shard.workers().leads()) clocks.emplace(shard.job(), options);
    }
    void add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
      attribution.add(layout, outcomes, alignment);
      if (clocks) clocks->observe(alignment, layout.sees());
    }
  };

  // Sums cannot forget, so a moving window is two that start half its length apart.
  void move_window(Nanos time) {
    if (!youngest_began_) youngest_began_ = time;
    if (time - *youngest_began_ < *window_length_ / 2) return;
    bursts_.forget_before(*std::exchange(youngest_began_, time));
    if (windows_.size() == 2) windows_.pop_front();
    windows_.emplace_back(shard_, options_, graph_, meters_.timelines());
  }

  void count_gaps(bool all) {
    const std::vector<BurstGap> gaps = bursts_.take_gaps(all);
    for (Window& window : windows_) window.attribution.add(gaps);
  }

  void measure(const Layout& layout, const Alignment& alignment, bool last) {
    const std::vector<Outcome> outcomes = survey(layout, options_);
    bursts_.weigh(layout, outcomes, last);
    count_gaps(false);
    graph_.extend(layout, outcomes, alignment);
    if (windows_.size() == 2) {
      windows_.back().add(layout, outcomes, alignment);
      graph_.reset_blame(layout);
    }
    windows_.front().add(layout, outcomes, alignment);
    graph_.release();
    meters_.observe(layout, outcomes);
    if (!observer_) return;
    assemble(layout);
    if (shard_.workers().leads()) observer_(layout.segment(), alignment);
  }

  void process(Segment segment) {
    constexpr int kMaxJumps = 16;  // in one segment
    Layout layout(shard_, segment);
    matching_.complete(layout);
    const Stretch span = span_of(layout);
    if (span.end < span.begin) return;
    if (window_length_) move_window(span.begin);
    std::vector<Segment> later;  // the earliest last
    for (int jumps = 0;;) {
      auto result = aligner_.align(layout, evidence_, jumps < kMaxJumps);
      if (auto* rest = std::get_if<Segment>(&result)) {
        later.push_back(std::move(*rest));
        ++jumps;
      } else {
        measure(layout, std::get<Alignment>(result), later.empty() && matching_.is_over());
        if (later.empty()) break;
        segment = std::move(later.back());
        later.pop_back();
      }
      layout = Layout(shard_, segment);
    }
    aligner_.forget(evidence_, span.end, segment.crowded);
    if (!observer_) matching_.recycle(segment);
  }

  const Shard& shard_;
  const Options& options_;
  const SegmentObserver observer_;
  const std::optional<Nanos> window_length_;
  std::optional<Capabilities> sees_;  // so far
  Evidence evidence_;
  Aligner aligner_;
  Matching matching_;
  Bursts bursts_;
  Graph graph_;
  Meters meters_;
  std::deque<Window> windows_;  // the oldest first
  std::optional<Nanos> youngest_began_;
};

Analysis::Analysis(const Shard& shard, const Options& options, SegmentObserver observer, std::optional<Nanos> window)
    : stages_(std::make_unique<Stages>(shard, options, std::move(observer), window)) {}
Analysis::~Analysis() = default;

Intake& Analysis::intake() { return stages_->matching_.intake(); }
Evidence& Analysis::evidence() { return stages_->evidence_; }
const std::vector<RawTime>& Analysis::origins() const { return stages_->aligner_.origins(); }
void Analysis::digest(std::optional<Nanos> read_to, const Capabilities& sees) { stages_->digest(read_to, sees); }
void Analysis::hand_in() { stages_->hand_in(); }
Report Analysis::conclude(const Losses& losses) const { return stages_->conclude(losses); }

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
  Workers::run(threads, readers != nullptr ? readers->transport : nullptr, [&](Workers& workers) {
    const Shard shard(source.job(), workers, readers != nullptr ? readers->processes : std::vector<Index>());
    constexpr std::size_t kManyRanks = 256;
    constexpr std::size_t kBytesPerCall = 1200;  // at the peak, with what its rank keeps over the run
    if (readers != nullptr && source.job().ranks.size() >= kManyRanks)
      prefer_huge_pages(segment_calls(source.job()) / source.job().ranks.size() * shard.ranks().size() * kBytesPerCall);
    std::unique_ptr<Source> part = source.part(shard);
    Source& own = part ? *part : source;
    Analysis analysis(shard, options, observer);
    for (bool more = true; more;) {
      const std::optional<Nanos> read_to = own.advance(analysis.origins(), analysis.intake(), analysis.evidence());
      more = read_to.has_value();
      if (options.cancelled != nullptr && *options.cancelled) throw Error("cancelled");
      analysis.digest(read_to, own.capabilities());
    }
    const Losses losses = own.losses();
    part.reset();
    analysis.hand_in();
    if (workers.leads()) report = analysis.conclude(losses);
  });
  return report;
}

}  // namespace nccl_skew
