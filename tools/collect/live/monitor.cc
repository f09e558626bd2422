#include "monitor.h"

#include "nccl_skew/trace/codec.h"
#include "text/format.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kShortestInterval = 200 * kMillisecond;
constexpr std::size_t kMaxQueuedBytes = std::size_t{16} << 20;  // for one process, as are the next two
constexpr std::size_t kMaxIdentityChunks = 4096;
constexpr std::size_t kMaxCommunicators = 4096;
constexpr std::int32_t kLargestCommunicator = 1 << 17;

// Work that grows with the job is repeated only so often that it takes a fifth of the thread.
Nanos paced(const auto& work) {
  const Nanos before = read_clock(CLOCK_THREAD_CPUTIME_ID);
  work();
  return std::max(kShortestInterval, 5 * (read_clock(CLOCK_THREAD_CPUTIME_ID) - before));
}

void discard_queue(Feed& feed, Nanos now) {
  feed.queue.clear();
  feed.queued_bytes = 0;
  if (!feed.unplaced) feed.unplaced = now;
}

bool is_complete(const Job& job) {
  return std::all_of(job.communicators.begin(), job.communicators.end(),
                     [](const Communicator& c) { return c.present == std::ssize(c.members); });
}

bool any_of(const std::vector<Feed*>& feeds, const auto& holds) {
  return std::any_of(feeds.begin(), feeds.end(), [&](const Feed* feed) { return holds(*feed); });
}

}  // namespace

// A job that keeps making communicators destroys them too. Its first ones are those that last, so a later one goes.
void Monitor::make_room(Feed& feed) {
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

void Monitor::take_identity(Feed& feed, const trace::ChunkHeader& header, const std::string& chunk, Nanos now) {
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

void Monitor::take(std::uint64_t stream, std::string chunk, Nanos now) {
  const trace::ChunkHeader header = trace::parse_header(chunk);
  Feed& feed = feeds_[stream];
  feed.identity.stream = stream;
  feed.connected = true;
  feed.heard = now;
  if (header.section == trace::Section::kIdentity) {
    if (feed.identity_chunks.contains(header.number)) return;
    take_identity(feed, header, chunk, now);
    if (feed.job == nullptr || feed.unplaced) return;  // the next analysis reads it as it starts
  }
  if (feed.queued_bytes > kMaxQueuedBytes) discard_queue(feed, now);
  if (feed.job == nullptr && !feed.unplaced) feed.unplaced = now;
  if (header.section == trace::Section::kClocks) feed.vouched = header.end;
  feed.queued_bytes += chunk.size();
  feed.queue.push_back({header.end, std::move(chunk)});
}

void Monitor::disconnect(std::uint64_t stream) {
  if (feeds_.contains(stream)) feeds_.at(stream).connected = false;
}

void Monitor::miss(std::uint64_t stream, Nanos now) {
  if (!feeds_.contains(stream)) return;
  Feed& feed = feeds_.at(stream);
  if (feed.job != nullptr && !any_of(feed.job->feeds(), [](const Feed& other) { return other.unplaced.has_value(); }))
    log_("the analysis is overrun, and starts a job afresh; all of it is stored");
  discard_queue(feed, now);
}

// An analysis is built for a fixed set of ranks and communicators, so a new one of either starts it afresh.
void Monitor::place_feeds(Nanos now) {
  std::vector<Identity> identities;
  for (auto& [stream, feed] : feeds_) {
    if (feed.identity.communicators.empty()) feed.unplaced.reset();
    if (feed.job != nullptr || feed.unplaced) identities.push_back(feed.identity);
  }
  std::vector<RecordedJob> jobs = catalog_jobs(identities);
  for (auto recorded = jobs.rbegin(); recorded != jobs.rend(); ++recorded) {
    std::vector<Feed*> feeds;
    for (const Stream& stream : recorded->streams) feeds.push_back(&feeds_.at(stream.id));
    const Nanos patience = is_complete(recorded->job) ? 0 : kAssembly;
    if (any_of(feeds, [&](const Feed& feed) { return feed.unplaced && now - *feed.unplaced >= patience; }))
      start(std::move(*recorded), feeds);
  }
  // The catalog may leave out a process whose claims contradict others'.
  for (auto& [stream, feed] : feeds_) {
    if (feed.unplaced && now - *feed.unplaced > 2 * kAssembly) feed.unplaced.reset();
  }
}

void Monitor::start(RecordedJob recorded, const std::vector<Feed*>& feeds) {
  Entry entry;
  JobTotals totals;
  const bool forming = recorded.job.communicators.front().forming;
  // It goes on from the jobs that its processes were in.
  std::erase_if(jobs_, [&](Entry& old) {
    if (!old.live || !any_of(feeds, [&](const Feed& feed) { return feed.job == old.live.get(); })) return false;
    for (Feed* feed : old.live->feeds()) feed->job = nullptr;
    if (old.forming && !forming && old.id != recorded.job.id) {
      say(old, old.findings.end_all("its ranks have met"));
    } else if (entry.id.empty()) {
      totals = old.live->totals();
      entry = std::move(old);
    } else {
      say(old, old.findings.end_all("it is part of job " + entry.id));
    }
    return true;
  });
  if (entry.id.empty()) {
    const std::string name = recorded.job.id.substr(0, 128);
    std::erase_if(jobs_, [&](const Entry& old) { return !old.live && old.id == name; });
    entry.id = name;
    for (int use = 2; std::any_of(jobs_.begin(), jobs_.end(), [&](const Entry& e) { return e.id == entry.id; }); ++use)
      entry.id = fmt::format("{}-{}", name, use);
    say(entry, {fmt::format("started, with {} on {}", format_count(recorded.job.ranks.size(), "rank"),
                            format_count(recorded.job.hosts.size(), "host"))});
  }
  entry.forming = forming;
  entry.rebinder = {};
  entry.live = std::make_unique<LiveJob>(std::move(recorded), feeds, settings_.options, settings_.window, totals);
  for (Feed* feed : feeds) {
    feed->job = entry.live.get();
    feed->unplaced.reset();
    feed->closed = false;
  }
  jobs_.push_back(std::move(entry));
}

void Monitor::say(const Entry& entry, const std::vector<std::string>& lines) const {
  for (const std::string& line : lines) log_(fmt::format("job {}: {}", entry.id, line));
}

void Monitor::conclude(Entry& entry, Nanos now) {
  JobView view = entry.live->view(entry.id);
  const std::vector<std::string> moves = entry.rebinder.update(view.window, settings_.rebind);
  say(entry, entry.findings.update(view.window, view.coverage, now, [&](const Finding& finding) {
    if (settings_.began) settings_.began(entry.id, view.window, finding);
  }));
  say(entry, moves);
  entry.view = std::make_shared<const JobView>(std::move(view));
  entry.changed = false;
}

void Monitor::end(Entry& entry, std::string_view why, Nanos now) {
  say(entry, entry.findings.end_all("the job is over"));
  const JobTotals totals = entry.live->totals();
  say(entry,
      {fmt::format("{}, after {}{}", why, format_count(totals.collectives, "collective"),
                   totals.skimmed > 0 ? fmt::format("; there was no time for {} of them live", totals.skimmed) : "")});
  for (Feed* feed : entry.live->feeds()) feed->job = nullptr;
  entry.live.reset();
  entry.due = now + kLinger;
  if (!entry.view) return;
  JobView last = *entry.view;
  last.running = false;
  constexpr std::size_t kMostEnded = 16;
  if (ended_.size() == kMostEnded) ended_.erase(ended_.begin());
  ended_.push_back(std::make_shared<const health::Evidence>(health::gather(last.window, entry.id)));
  last.window.findings.clear();
  entry.view = std::make_shared<const JobView>(std::move(last));
}

bool Monitor::advance(Entry& entry, Nanos now) {
  LiveJob& live = *entry.live;
  const std::vector<Feed*>& feeds = live.feeds();
  if (any_of(feeds, [](const Feed& feed) { return feed.unplaced.has_value(); })) return false;
  entry.changed = live.advance(now) || entry.changed;
  if (live.lag() > kMaxLag) {
    say(entry,
        {fmt::format("the analysis skips {} to catch up; all of it is stored", format_duration(as_real(live.lag())))});
    for (Feed* feed : feeds) discard_queue(*feed, now);
    return false;
  }
  const auto ended = [&](const Feed& feed) { return feed.closed && feed.queue.empty(); };
  if (live.lag() == 0 &&
      !any_of(feeds, [&](const Feed& feed) { return !ended(feed) && now - feed.heard < kSilence; })) {
    live.finish();
    conclude(entry, now);
    end(entry, any_of(feeds, std::not_fn(ended)) ? "went silent" : "ended", now);
    return false;
  }
  if (entry.changed && now >= entry.due) entry.due = now + paced([&] { conclude(entry, now); });
  return live.lag() > 0;
}

bool Monitor::step(Nanos now) {
  const bool unplaced =
      std::any_of(feeds_.begin(), feeds_.end(), [](const auto& f) { return bool(f.second.unplaced); });
  if (unplaced && now >= placing_due_) placing_due_ = now + paced([&] { place_feeds(now); });
  bool more = false;
  for (Entry& entry : jobs_) {
    try {
      more = (entry.live && advance(entry, now)) || more;
    } catch (const std::exception& error) {
      if (entry.live) end(entry, fmt::format("its analysis failed ({})", error.what()), now);
    }
  }
  constexpr std::ptrdiff_t kMaxEnded = 16;
  auto ended = std::count_if(jobs_.begin(), jobs_.end(), [](const Entry& entry) { return !entry.live; });
  std::erase_if(jobs_, [&](const Entry& entry) { return !entry.live && (ended-- > kMaxEnded || now >= entry.due); });
  std::erase_if(feeds_,
                [](const auto& f) { return !f.second.connected && f.second.job == nullptr && !f.second.unplaced; });
  return more;
}

Overview Monitor::overview() const {
  Overview overview{.ended = ended_};
  for (const Entry& entry : jobs_) {
    if (entry.view) overview.jobs.push_back(entry.view);
  }
  return overview;
}

}  // namespace nccl_skew::collect
