#include "live_job.h"

#include <utility>

#include "match/match.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kStride = kSecond;
constexpr Nanos kSample = 200 * kMillisecond;
constexpr Nanos kTurn = 100 * kMillisecond;  // of the thread's time, before other jobs have theirs
constexpr double kCostly = 0.05;
constexpr Nanos kChunkSpan = 500 * kMillisecond;  // a record is in a chunk that ends at most this much later

Nanos thread_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

LiveJob::LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const Options& options, Nanos window, JobTotals totals)
    : job_(with_fresh_origins(recorded, feeds)),
      window_(window),
      analysis_(
          shard_, options, [this](const Segment& segment, const Alignment&) { count(segment); }, window),
      stream_(job_, std::move(recorded.streams), std::move(feeds), analysis_.origins(), analysis_.intake(),
              analysis_.evidence()),
      totals_(totals) {}

void LiveJob::count(const Segment& segment) {
  Waits waits;
  std::uint64_t calls = 0;
  for (const Operation& operation : segment.operations) {
    ++(operation.whole ? totals_.collectives : totals_.incomplete);
    calls += operation.calls.size();
    for (const Call& call : operation.calls) waits.add(call.blame, operation);
  }
  if (calls == 0) return;
  const std::uint64_t all = calls + std::exchange(skimmed_calls_, 0);
  totals_.waits.arrival_jitter += waits.arrival_jitter * all / calls;
  totals_.waits.network_jitter += waits.network_jitter * all / calls;
  totals_.waits.unresolved += waits.unresolved * all / calls;
  slices_.push_back({segment.operations.back().seen, calls, all});
  while (slices_.front().end < slices_.back().end - 2 * window_) slices_.pop_front();
  for (const Wire& wire : segment.wires) {
    if (measurable(wire) && !segment.operations[wire.operation].first) links_.add(wire);
  }
}

void LiveJob::read_up_to(Nanos limit) {
  stream_.read_up_to(limit, position_ ? *position_ - kLive.horizon : kMinTime);
  const StreamReader::LeftOut left_out = stream_.take_left_out();
  totals_.late_calls += left_out.late_calls;
  totals_.collectives += left_out.skimmed_operations + left_out.between_bursts;
  totals_.skimmed += left_out.skimmed_operations;
  skimmed_calls_ += left_out.skimmed_calls;
}

// False when there was nothing to do.
bool LiveJob::stride_towards(Nanos target) {
  const Nanos oldest = stream_.oldest();
  const Nanos start =
      oldest == kMaxTime ? target : std::max({oldest, position_.value_or(oldest), stream_.skimmed().end});
  const Nanos next = std::max(std::min(target, start + kStride), position_.value_or(-kMaxTime));
  if (next == position_ && oldest > next + kChunkSpan) return false;
  const Nanos length = next - position_.value_or(next);
  const Nanos began = thread_time();
  read_up_to(next + kChunkSpan);
  position_ = next;
  analysis_.digest(next, StreamReader::capabilities());
  cost_ += (as_real(thread_time() - began) / as_real(std::clamp(length, kChunkSpan, kStride)) - cost_) / 4;
  return true;
}

bool LiveJob::advance(Nanos now) {
  const std::optional<Nanos> target = stream_.readable_to(now, kLive.horizon);
  if (!target) return false;
  if (!caught_up_ || *target - position_.value_or(*target) <= kStride) caught_up_ = now;
  bool progress = false;
  if (now - *caught_up_ > kSecond && cost_ > kCostly) {
    stream_.skim({*position_ + kChunkSpan, *target - kSample});  // up to its start, some ranks have been read already
    caught_up_ = now;
  }
  for (const Nanos end = thread_time() + kTurn; thread_time() < end && stride_towards(*target);) progress = true;
  lag_ = std::max<Nanos>(*target - position_.value_or(*target), 0);
  return progress;
}

void LiveJob::finish() {
  read_up_to(kMaxTime);
  stream_.finish();
  analysis_.digest(std::nullopt, StreamReader::capabilities());
  lag_ = 0;
}

JobView LiveJob::view(const std::string& id) const {
  Report report = analysis_.conclude(stream_.losses(shard_.workers()));
  double analysed = 0;
  double all = 0;
  for (const Slice& slice : slices_) {
    if (slice.end < report.begin) continue;
    all += as_real(analysed == 0 ? slice.analysed : slice.all);
    analysed += as_real(slice.analysed);
  }
  const double coverage = all > 0 ? analysed / all : 1;
  // What was skimmed is taken to have lost as much as what was not.
  if (coverage < 1 && report.hung == 0) {
    report.lost = report.lost * (1 / coverage);
    for (Finding& finding : report.findings) {
      finding.lost = finding.lost * (1 / coverage);
      finding.costly = finding.costly || report.share_lost(finding.lost.likely) >= threshold::kWorthDraining;
    }
  }
  return {id, true, std::move(report), totals_, links_.rows(), coverage, lag_};
}

}  // namespace nccl_skew::collect
