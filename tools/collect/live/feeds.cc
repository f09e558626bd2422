#include "feeds.h"

#include "live_job.h"
#include "nccl_skew/trace/codec.h"
#include "text/format.h"

namespace nccl_skew::collect {
namespace {

constexpr std::size_t kMaxQueuedBytes = std::size_t{16} << 20;  // for one process, as are the next two
constexpr std::size_t kMaxIdentityChunks = 4096;
constexpr std::size_t kMaxCommunicators = 4096;
constexpr std::int32_t kLargestCommunicator = 1 << 17;
constexpr Nanos kKeptOfLent = 5 * kSecond;  // since a stream may change hands while its job gathers

}  // namespace

// A job that keeps making communicators destroys them too. Its first ones are those that last, so a later one goes.
void Feeds::make_room(Feed& feed) {
  auto& known = feed.identity.communicators;
  if (known.size() <= kMaxCommunicators) return;
  known.erase(std::next(known.begin(), kMaxCommunicators / 2));
  if (feed.forgotten++ == 0) {
    log_(fmt::format(
        "process {} on {} has made over {} communicators; live analysis follows its first {} and its newest {}, "
        "and all are stored",
        feed.identity.process.pid, feed.identity.process.host, kMaxCommunicators, kMaxCommunicators / 2,
        kMaxCommunicators / 2));
  }
}

void Feeds::take_identity(Feed& feed, const trace::ChunkHeader& header, const std::string& chunk, Nanos now) {
  if (feed.identity_chunks.size() < kMaxIdentityChunks) feed.identity_chunks[header.number] = {header.end, chunk};
  bool changed = false;
  try {
    trace::decode_chunk(chunk, [&](const trace::Record& record) {
      if (const std::int32_t size = Identity::size_claimed(record); size > kLargestCommunicator) {
        return log_(fmt::format("a communicator of {} ranks is beyond live analysis's limit of {}; it is stored", size,
                                kLargestCommunicator));
      }
      if (!feed.identity.take(record)) return;
      changed = true;
      make_room(feed);
    });
  } catch (const trace::FormatError& error) {
    log_(fmt::format("stream {:016x}: {}", header.stream, error.what()));
  }
  if (changed && !feed.unplaced) feed.unplaced = now;
}

void Feeds::take_chunk(Feed& feed, std::string chunk, Nanos now) {
  const trace::ChunkHeader header = trace::parse_header(chunk);
  const bool identity = header.section == trace::Section::kIdentity;
  feed.connected = true;
  feed.heard = now;
  if (identity && feed.identity_chunks.contains(header.number)) return;
  if (identity) take_identity(feed, header, chunk, now);
  if (feed.borrower != 0) lend_(feed.borrower, {Arrival::kChunk, header.stream, chunk});
  if (identity && feed.job == nullptr) return;  // an analysis reads it as it starts
  if (feed.queued_bytes > kMaxQueuedBytes) interrupt(feed, now);
  if (feed.job == nullptr && !feed.unplaced) feed.unplaced = now;
  if (header.section == trace::Section::kClocks) feed.vouched = header.end;
  feed.queued_bytes += chunk.size();
  feed.queue.push_back({header.end, std::move(chunk)});
  for (; feed.borrower != 0 && header.end - feed.queue.front().end > kKeptOfLent; feed.queue.pop_front())
    feed.queued_bytes -= feed.queue.front().bytes.size();
}

void Feeds::miss(Feed& feed, Nanos now) {
  if (feed.borrower != 0) lend_(feed.borrower, {Arrival::kMissed, feed.identity.stream});
  if (feed.job != nullptr && std::ranges::none_of(feed.job->feeds(), &Feed::broken))
    log_("the analysis is overrun, and starts a job afresh; all of it is stored");
  interrupt(feed, now);
}

void Feeds::take(Arrival arrival, Nanos now) {
  if (arrival.kind == Arrival::kAllRecalled) {
    for (auto& [stream, feed] : all_) feed.recalled = feed.recalled || feed.lender == arrival.lender;
    return;
  }
  if (arrival.kind != Arrival::kChunk && !all_.contains(arrival.stream)) return;
  const auto [at, fresh] =
      all_.try_emplace(arrival.stream, Feed{.identity = {arrival.stream}, .lender = arrival.lender});
  Feed& feed = at->second;
  if (feed.lender != arrival.lender || feed.recalled) {
    // A process's own connection goes before any loan of it.
    if (arrival.kind != Arrival::kChunk || (feed.lender == 0 && feed.connected)) return;
    if (feed.borrower != 0) move(feed, 0, now);
    feed.lender = arrival.lender;
    feed.recalled = false;
    interrupt(feed, now);
  }
  if (arrival.kind == Arrival::kChunk) take_chunk(feed, std::move(arrival.chunk), now);
  if (arrival.kind == Arrival::kMissed) miss(feed, now);
  if (arrival.kind == Arrival::kRecalled) feed.recalled = true;
  if (arrival.kind == Arrival::kClosed) {
    feed.connected = false;
    outdated_ = outdated_ || feed.lender != 0;
    if (feed.borrower != 0) lend_(feed.borrower, arrival);
  }
}

void Feeds::interrupt(Feed& feed, Nanos now) {
  feed.queue.clear();
  feed.queued_bytes = 0;
  feed.broken = true;
  if (!feed.unplaced) feed.unplaced = now;
}

void Feeds::attach(Feed& feed, LiveJob& job) {
  std::erase_if(feed.queue, [&](const Feed::Chunk& chunk) {
    const bool read = trace::parse_header(chunk.bytes).section == trace::Section::kIdentity;
    feed.queued_bytes -= read ? chunk.bytes.size() : 0;
    return read;
  });
  feed.job = &job;
  feed.broken = feed.closed = false;
}

void Feeds::sweep() {
  std::erase_if(all_, [](const auto& item) {
    const Feed& feed = item.second;
    return feed.job == nullptr && (feed.recalled || (!feed.connected && (feed.is_away() || !feed.unplaced)));
  });
}

bool Feeds::is_catalog_outdated() const {
  return outdated_ || std::ranges::any_of(all_, [](const auto& item) {
           const Feed& feed = item.second;
           return feed.is_away() ? feed.job != nullptr : feed.unplaced.has_value();
         });
}

std::vector<RecordedJob> Feeds::catalog() {
  std::vector<Identity> identities;
  for (auto& [stream, feed] : all_) {
    if (feed.identity.communicators.empty()) feed.unplaced.reset();
    if (!feed.is_away() && (feed.job != nullptr || feed.unplaced)) identities.push_back(feed.identity);
  }
  std::vector<RecordedJob> jobs = catalog_jobs(identities);
  outdated_ = false;
  claims_.clear();
  for (const RecordedJob& recorded : jobs) add_claims(recorded);
  return jobs;
}

std::vector<Feed*> Feeds::of(const RecordedJob& recorded) {
  return to_vector(recorded.streams, [&](const Stream& stream) { return &all_.at(stream.id); });
}

void Feeds::give_up_placing(Nanos before) {
  for (auto& [stream, feed] : all_) {
    if (feed.unplaced && *feed.unplaced < before) feed.unplaced.reset();
  }
}

}  // namespace nccl_skew::collect
