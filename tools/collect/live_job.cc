#include "collect/live_job.h"

#include <utility>

#include "match/dealer.h"
#include "nccl_skew/trace/codec.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kNever = std::numeric_limits<Nanos>::max();
constexpr Nanos kStride = kSecond;
constexpr Nanos kSample = 200 * kMillisecond;
constexpr Nanos kTurn = 100 * kMillisecond;  // of the thread's time, before other jobs have theirs
constexpr double kCostly = 0.05;
constexpr Nanos kChunkSpan = 500 * kMillisecond;  // a record is in a chunk that ends at most this much later

Nanos thread_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

// Origins date from the job's start. In a job that is days old, the hosts' crystals have since drifted seconds apart.
Job with_fresh_origins(const RecordedJob& recorded, const std::vector<Feed*>& feeds) {
  constexpr double kMaxDrift = 200e-6;
  Job job = recorded.job;
  std::vector<double> ages(job.hosts.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Index host = recorded.streams[i].host;
    if (feeds[i]->vouched) ages[host] = std::max(ages[host], as_real(feeds[i]->vouched - job.hosts[host].origin));
  }
  const double limit = ages[0] * kMaxDrift;
  for (Index host = 1; host < job.hosts.size(); ++host) {
    if (ages[host] > 0)
      job.hosts[host].origin = job.hosts[host].origin + to_nanos(std::clamp(ages[host] - ages[0], -limit, limit));
  }
  return job;
}

}  // namespace

LiveJob::LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const Options& options, Nanos window, JobTotals totals)
    : job_(with_fresh_origins(recorded, feeds)),
      window_(window),
      feeds_(std::move(feeds)),
      reader_(job_, std::move(recorded.streams)),
      analysis_(
          shard_, options, [this](const Segment& segment, const Alignment&) { count(segment); }, window),
      totals_(totals) {
  for (Index process = 0; process < feeds_.size(); ++process) {
    for (const auto& [number, chunk] : feeds_[process]->identity_chunks) read(process, chunk.bytes);
  }
}

// What comes after its operation was given up still has to pass the reader, or that would wait for it as for a hang.
void LiveJob::take(const Visit& visit) {
  if (late_) {
    ++totals_.late_visits;
  } else if (is_skimmed(job_.ranks[visit.rank].host, visit.seen)) {
    const bool once = is_message(visit.function) ? visit.function == Function::kSend : visit.position == 0;
    totals_.collectives += once ? 1 : 0;
    totals_.skimmed += once ? 1 : 0;
    ++skimmed_visits_;
  } else {
    analysis_.intake().take(visit);
  }
}

void LiveJob::take(Index process, const trace::Transfer& transfer) {
  if (late_ || transfer.steps.empty() || is_skimmed(reader_.stream(process).host, transfer.steps.front().begun)) return;
  analysis_.intake().take(process, transfer);
}

// Members end an operation together, so they all keep it or all leave it out. The hole blames nobody.
bool LiveJob::is_skimmed(Index host, RawTime time) const {
  const Nanos at = time - analysis_.origins()[host];
  return at > skimmed_.begin && at < skimmed_.end;
}

void LiveJob::count(const Segment& segment) {
  Waits waits;
  std::uint64_t visits = 0;
  for (const Operation& operation : segment.operations) {
    ++(operation.whole ? totals_.collectives : totals_.incomplete);
    visits += operation.visits.size();
    for (const Visit& visit : operation.visits) waits.add(visit.blame);
  }
  if (visits == 0) return;
  const std::uint64_t all = visits + std::exchange(skimmed_visits_, 0);
  totals_.waits.arrival_jitter += waits.arrival_jitter * all / visits;
  totals_.waits.network_jitter += waits.network_jitter * all / visits;
  totals_.waits.unresolved += waits.unresolved * all / visits;
  slices_.push_back({segment.operations.back().seen, visits, all});
  while (slices_.front().end < slices_.back().end - 2 * window_) slices_.pop_front();
  for (const Wire& wire : segment.wires) {
    if (measurable(wire) && !segment.operations[wire.operation].first) links_.add(wire);
  }
}

Nanos LiveJob::job_time(Index process, RawTime time) const {
  return to_nanos(as_real(time - analysis_.origins()[reader_.stream(process).host]));
}

void LiveJob::read(Index process, const std::string& chunk) {
  try {
    trace::decode_chunk(chunk, [&](trace::Record& record) {
      if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) feeds_[process]->closed = heartbeat->closed;
      reader_.take(process, record, *this, analysis_.evidence());
    });
  } catch (const trace::FormatError& error) {
    reader_.end(process, *this, error.what());
  }
}

void LiveJob::read_up_to(Nanos limit) {
  for (Index process = 0; process < feeds_.size(); ++process) {
    Feed& feed = *feeds_[process];
    for (; !feed.queue.empty() && job_time(process, feed.queue.front().end) <= limit; feed.queue.pop_front()) {
      late_ = position_ && job_time(process, feed.queue.front().end) < *position_ - kLive.horizon;
      read(process, feed.queue.front().bytes);
      feed.queued_bytes -= feed.queue.front().bytes.size();
    }
  }
  late_ = false;
}

std::optional<Nanos> LiveJob::readable_to(Nanos now) const {
  Nanos slowest = kNever;
  std::optional<Nanos> fastest;
  for (Index process = 0; process < feeds_.size(); ++process) {
    const Feed& feed = *feeds_[process];
    if (!feed.vouched) continue;
    const Nanos vouched = job_time(process, feed.vouched);
    fastest = std::max(fastest.value_or(vouched), vouched);
    if (now - feed.heard < kPatience && !(feed.closed && feed.queue.empty())) slowest = std::min(slowest, vouched);
  }
  // One process that is sending an old backlog must not stop the analysis of the others.
  return fastest ? std::optional(std::clamp(slowest, *fastest - kLive.horizon, *fastest)) : std::nullopt;
}

// False when there was nothing to do.
bool LiveJob::stride_towards(Nanos target) {
  Nanos oldest = kNever;
  for (Index process = 0; process < feeds_.size(); ++process) {
    const auto& queue = feeds_[process]->queue;
    if (!queue.empty()) oldest = std::min(oldest, job_time(process, queue.front().end));
  }
  const Nanos start = oldest == kNever ? target : std::max({oldest, position_.value_or(oldest), skimmed_.end});
  const Nanos next = std::max(std::min(target, start + kStride), position_.value_or(-kNever));
  if (next == position_ && oldest > next + kChunkSpan) return false;
  const Nanos length = next - position_.value_or(next);
  const Nanos began = thread_time();
  read_up_to(next + kChunkSpan);
  position_ = next;
  analysis_.digest(next);
  cost_ += (as_real(thread_time() - began) / as_real(std::clamp(length, kChunkSpan, kStride)) - cost_) / 4;
  return true;
}

bool LiveJob::advance(Nanos now) {
  const std::optional<Nanos> target = readable_to(now);
  if (!target) return false;
  if (!caught_up_ || *target - position_.value_or(*target) <= kStride) caught_up_ = now;
  bool progress = false;
  if (now - *caught_up_ > kSecond && cost_ > kCostly) {
    skimmed_ = {*position_ + kChunkSpan, *target - kSample};  // up to its start, some ranks have been read already
    caught_up_ = now;
  }
  for (const Nanos end = thread_time() + kTurn; thread_time() < end && stride_towards(*target);) progress = true;
  lag_ = std::max<Nanos>(*target - position_.value_or(*target), 0);
  return progress;
}

void LiveJob::finish() {
  read_up_to(std::numeric_limits<Nanos>::max());
  for (Index process = 0; process < feeds_.size(); ++process) reader_.end(process, *this);
  analysis_.digest(std::nullopt);
  lag_ = 0;
}

JobView LiveJob::view(const std::string& id) const {
  Report report = analysis_.conclude(reader_.losses(analysis_.origins(), shard_.team()));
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
      finding.costly = finding.costly || report.share_lost(finding.lost.likely) >= kWorthDraining;
    }
  }
  return {id, true, std::move(report), totals_, links_.rows(), coverage, lag_};
}

}  // namespace nccl_skew::collect
