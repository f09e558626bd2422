#include "stream.h"

#include "nccl_skew/trace/codec.h"

namespace nccl_skew::collect {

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

StreamReader::StreamReader(const Job& job, std::vector<Stream> streams, std::vector<Feed*> feeds,
                           const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence)
    : feeds_(std::move(feeds)),
      origins_(origins),
      intake_(intake),
      evidence_(evidence),
      reader_(job, std::move(streams)) {
  for (Index process = 0; process < feeds_.size(); ++process) {
    for (const auto& [number, chunk] : feeds_[process]->identity_chunks) read(process, chunk.bytes);
  }
}

// What comes after its operation was given up still has to pass the reader, or that would wait for it as for a hang.
void StreamReader::take(const Call& call) {
  if (late_) {
    ++left_out_.late_calls;
  } else if (is_skimmed(call.seen)) {
    const bool once = is_message(call.function) ? call.function == Function::kSend : call.position == 0;
    left_out_.skimmed_operations += once ? 1 : 0;
    ++left_out_.skimmed_calls;
  } else {
    intake_.take(call);
  }
}

void StreamReader::take(Index process, const trace::Transfer& transfer) {
  if (late_ || transfer.steps.empty() || is_skimmed(transfer.steps.front().begun)) return;
  intake_.take(process, transfer);
}

void StreamReader::take(const UnstampedCalls& calls) {
  if (calls.position == 0) left_out_.between_bursts += calls.tally.calls;
  intake_.take(calls);
}

// Members end an operation together, so they all keep it or all leave it out. The hole blames nobody.
bool StreamReader::is_skimmed(RawTime time) const {
  const Nanos at = time - origins_[host_];
  return at > skimmed_.begin && at < skimmed_.end;
}

Nanos StreamReader::job_time(Index process, RawTime time) const {
  return to_nanos(as_real(time - origins_[reader_.stream(process).host]));
}

void StreamReader::read(Index process, const std::string& chunk) {
  host_ = reader_.stream(process).host;
  try {
    trace::decode_chunk(chunk, [&](trace::Record& record) {
      if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) feeds_[process]->closed = heartbeat->closed;
      reader_.take(process, record, *this, evidence_);
    });
  } catch (const trace::FormatError& error) {
    reader_.end(process, *this, error.what());
  }
}

void StreamReader::read_up_to(Nanos limit, Nanos given_up) {
  for (Index process = 0; process < feeds_.size(); ++process) {
    Feed& feed = *feeds_[process];
    for (; !feed.queue.empty() && job_time(process, feed.queue.front().end) <= limit; feed.queue.pop_front()) {
      late_ = job_time(process, feed.queue.front().end) < given_up;
      read(process, feed.queue.front().bytes);
      feed.queued_bytes -= feed.queue.front().bytes.size();
    }
  }
  late_ = false;
}

void StreamReader::note_arrived(Nanos now, Arrived& arrived) const {
  for (Index process = 0; process < feeds_.size(); ++process) {
    const Feed& feed = *feeds_[process];
    if (!feed.queue.empty()) arrived.oldest = std::min(arrived.oldest, job_time(process, feed.queue.front().end));
    if (!feed.vouched) continue;
    const Nanos vouched = job_time(process, feed.vouched);
    arrived.fastest = std::max(arrived.fastest.value_or(vouched), vouched);
    if (now - feed.heard < kFeedPatience && !(feed.closed && feed.queue.empty()))
      arrived.slowest = std::min(arrived.slowest, vouched);
  }
}

void StreamReader::finish() {
  for (Index process = 0; process < feeds_.size(); ++process) reader_.end(process, *this);
}

}  // namespace nccl_skew::collect
