#include "live_job.h"

#include <utility>

#include "match/match.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kStride = kSecond;
constexpr Nanos kSample = 200 * kMillisecond;
constexpr Nanos kTurn = 100 * kMillisecond;       // of the thread's time, before other jobs have theirs
constexpr Nanos kChunkSpan = 500 * kMillisecond;  // a record is in a chunk that ends at most this much later

std::size_t threads_for(const Job& job, const LiveSettings& settings) {
  return std::clamp<std::size_t>(job.ranks.size() / settings.ranks_per_thread, 1,
                                 std::min(job.hosts.size(), settings.threads));
}

}  // namespace

// Work comes a segment at a time, so an analysis that keeps up on average is still behind after each large one.
bool Backlog::calls_for_skimming(Nanos now, Nanos lag, double cost) {
  constexpr Nanos kLongestBehind = 3 * kSecond;
  constexpr double kCostly = 0.05;
  if (!caught_up_ || lag <= kStride) caught_up_ = now;
  if (now - *caught_up_ <= kLongestBehind || cost <= kCostly) return false;
  caught_up_ = now;
  return true;
}

LiveJob::LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const LiveSettings& settings, JobTotals totals)
    : recorded_(std::move(recorded)),
      feeds_(std::move(feeds)),
      window_(settings.window),
      pool_(threads_for(recorded_.job, settings)),
      shards_(pool_.workers().size()),
      totals_(totals) {
  recorded_.job = with_fresh_origins(recorded_, feeds_);
  pool_.run([&](Workers& workers) {
    shards_[workers.me()] = std::make_unique<LiveShard>(recorded_, feeds_, workers, settings.options, window_);
  });
}

void LiveJob::on_shards(const std::function<void(LiveShard&)>& work) {
  pool_.run([&](Workers& workers) { work(*shards_[workers.me()]); });
}

bool LiveJob::regroup(const RecordedJob& newer) {
  std::optional<RecordedJob> renumbered = renumber_as(recorded_, newer);
  if (!renumbered) return false;
  recorded_.job.communicators = std::move(renumbered->job.communicators);
  recorded_.streams = std::move(renumbered->streams);
  on_shards(std::mem_fn(&LiveShard::regroup));
  return true;
}

void LiveJob::count() {
  std::vector<LiveShard::Tally> segments;
  for (const auto& shard : shards_) {
    const StreamReader::LeftOut left_out = shard->reader().take_left_out();
    totals_.late_calls += left_out.late_calls;
    totals_.collectives += left_out.skimmed_operations + left_out.between_bursts;
    totals_.skimmed += left_out.skimmed_operations;
    skimmed_calls_ += left_out.skimmed_calls;
    for (std::size_t i = 0; const LiveShard::Tally& tally : shard->take_tallies()) {
      totals_.collectives += tally.whole;
      totals_.incomplete += tally.incomplete;
      if (i == segments.size()) segments.push_back({tally.end});
      segments[i].calls += tally.calls;
      segments[i++].waits.add(tally.waits);
    }
  }
  for (const LiveShard::Tally& segment : segments) {
    if (segment.calls == 0) continue;
    const std::uint64_t all = segment.calls + std::exchange(skimmed_calls_, 0);
    totals_.waits.arrival_jitter += segment.waits.arrival_jitter * all / segment.calls;
    totals_.waits.network_jitter += segment.waits.network_jitter * all / segment.calls;
    totals_.waits.unresolved += segment.waits.unresolved * all / segment.calls;
    slices_.push_back({segment.end, segment.calls, all});
    while (slices_.front().end < segment.end - 2 * window_) slices_.pop_front();
  }
}

Arrived LiveJob::arrived(Nanos now) const {
  Arrived all;
  for (const auto& shard : shards_) shard->reader().note_arrived(now, all);
  return all;
}

// Without a time, to the end.
void LiveJob::analyse_up_to(std::optional<Nanos> time) {
  on_shards([&](LiveShard& shard) {
    shard.reader().skim(skimmed_);
    shard.reader().read_up_to(time ? *time + kChunkSpan : kMaxTime, position_ ? *position_ - kLive.horizon : kMinTime);
    if (!time) shard.reader().finish();
    shard.digest(time);
  });
  count();
}

// False when there was nothing to do.
bool LiveJob::stride_towards(Nanos target, Nanos oldest) {
  const Nanos start = oldest == kMaxTime ? target : std::max({oldest, position_.value_or(oldest), skimmed_.end});
  const Nanos next = std::max(std::min(target, start + kStride), position_.value_or(-kMaxTime));
  if (next == position_ && oldest > next + kChunkSpan) return false;
  const Nanos length = next - position_.value_or(next);
  const Nanos began = thread_cpu();
  analyse_up_to(next);
  position_ = next;
  cost_ += (as_real(thread_cpu() - began) / as_real(std::clamp(length, kChunkSpan, kStride)) - cost_) / 4;
  return true;
}

bool LiveJob::advance(Nanos now) {
  const std::optional<Nanos> target = arrived(now).readable_to(kLive.horizon);
  if (!target) return false;
  bool progress = false;
  if (backlog_.calls_for_skimming(now, lag_, cost_))
    skimmed_ = {*position_ + kChunkSpan, *target - kSample};  // up to its start, some ranks have been read already
  for (const Nanos end = thread_cpu() + kTurn; thread_cpu() < end && stride_towards(*target, arrived(now).oldest);)
    progress = true;
  lag_ = std::max<Nanos>(*target - position_.value_or(*target), 0);
  return progress;
}

void LiveJob::finish() {
  analyse_up_to(std::nullopt);
  lag_ = 0;
}

JobView LiveJob::view(const std::string& id) {
  JobView view{.id = id, .totals = totals_, .lag = lag_};
  on_shards([&](LiveShard& shard) { shard.conclude(view); });
  Report& report = view.window;
  double analysed = 0;
  double all = 0;
  for (const Slice& slice : slices_) {
    if (slice.end < report.begin) continue;
    all += as_real(analysed == 0 ? slice.analysed : slice.all);
    analysed += as_real(slice.analysed);
  }
  const double coverage = view.coverage = all > 0 ? analysed / all : 1;
  // What was skimmed is taken to have lost as much as what was not.
  if (coverage < 1 && report.hung == 0) {
    report.lost = report.lost * (1 / coverage);
    for (Finding& finding : report.findings) {
      finding.lost = finding.lost * (1 / coverage);
      finding.costly = finding.costly || report.share_lost(finding.lost.likely) >= threshold::kWorthDraining;
    }
  }
  return view;
}

}  // namespace nccl_skew::collect
