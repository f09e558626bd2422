#include "collect/live_job.h"

#include "match/matcher.h"
#include "nccl_skew/trace/codec.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kStride = kSecond;
constexpr Nanos kChunkSpan = 500 * kMillisecond;  // a record is in a chunk that ends at most this much later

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
      feeds_(std::move(feeds)),
      reader_(job_, std::move(recorded.streams)),
      analysis_(
          job_, options, [this](const Segment& segment, const Alignment&) { count(segment); }, window),
      totals_(totals) {
  for (Index process = 0; process < feeds_.size(); ++process) {
    for (const auto& [number, chunk] : feeds_[process]->identity_chunks) read(process, chunk.bytes);
  }
}

// What comes after its operation was given up still has to pass the reader, or that would wait for it as for a hang.
void LiveJob::take(const Visit& visit) {
  if (late_) {
    ++totals_.late_visits;
  } else {
    analysis_.intake().take(visit);
  }
}

void LiveJob::take(Index process, trace::Transfer transfer) {
  if (!late_) analysis_.intake().take(process, std::move(transfer));
}

void LiveJob::count(const Segment& segment) {
  for (const Operation& operation : segment.operations) {
    ++(operation.whole ? totals_.collectives : totals_.incomplete);
    for (const Visit& visit : operation.visits) totals_.waits.add(visit.blame);
  }
  for (const Wire& wire : segment.wires) {
    if (measurable(wire) && !segment.operations[wire.operation].first) links_.add(wire);
  }
}

Nanos LiveJob::job_time(Index process, RawTime time) const {
  return to_nanos(as_real(time - analysis_.origins()[reader_.stream(process).host]));
}

void LiveJob::read(Index process, const std::string& chunk) {
  try {
    trace::decode_records(trace::unpack(chunk), [&](trace::Record& record) {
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
      late_ = position_ && job_time(process, feed.queue.front().end) < *position_ - Matcher::kLive.horizon;
      read(process, feed.queue.front().bytes);
      feed.queued_bytes -= feed.queue.front().bytes.size();
    }
  }
  late_ = false;
}

bool LiveJob::advance(Nanos now) {
  constexpr Nanos kNever = std::numeric_limits<Nanos>::max();
  Nanos slowest = kNever;
  Nanos fastest = -kNever;
  Nanos oldest = kNever;
  for (Index process = 0; process < feeds_.size(); ++process) {
    const Feed& feed = *feeds_[process];
    if (!feed.queue.empty()) oldest = std::min(oldest, job_time(process, feed.queue.front().end));
    if (!feed.vouched) continue;
    const Nanos vouched = job_time(process, feed.vouched);
    fastest = std::max(fastest, vouched);
    if (now - feed.heard < kPatience && !(feed.closed && feed.queue.empty())) slowest = std::min(slowest, vouched);
  }
  if (fastest == -kNever) return false;
  // One process that is sending an old backlog must not stop the analysis of the others.
  const Nanos target = std::max(std::min(slowest, fastest), fastest - Matcher::kLive.horizon);
  const Nanos start = oldest == kNever ? target : std::max(oldest, position_.value_or(oldest));
  const Nanos next = std::max(std::min(target, start + kStride), position_.value_or(-kNever));
  lag_ = std::max<Nanos>(target - next, 0);
  if (next == position_ && oldest > next + kChunkSpan) return false;
  position_ = next;
  read_up_to(next + kChunkSpan);
  analysis_.digest(next);
  return true;
}

void LiveJob::finish() {
  read_up_to(std::numeric_limits<Nanos>::max());
  for (Index process = 0; process < feeds_.size(); ++process) reader_.end(process, *this);
  analysis_.digest(std::nullopt);
  lag_ = 0;
}

JobView LiveJob::view(const std::string& id) const {
  return {id, true, analysis_.conclude(reader_.losses(analysis_.origins())), totals_, links_.rows(), lag_};
}

}  // namespace nccl_skew::collect
