#include "monitor.h"

#include "parallel/threads.h"
#include "text/format.h"
#include "util/memory.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kShortestInterval = 200 * kMillisecond;
constexpr Nanos kLongStep = 500 * kMillisecond;
constexpr Nanos kRespite = 2 * kSecond;

// Work that grows with the job is repeated only so often that it takes a fifth of the thread.
Nanos paced(const auto& work) {
  const Nanos before = thread_cpu();
  work();
  return std::max(kShortestInterval, 5 * (thread_cpu() - before));
}

bool any_of(const std::vector<Feed*>& feeds, const auto& holds) {
  return std::ranges::any_of(feeds, [&](const Feed* feed) { return holds(*feed); });
}

}  // namespace

// The analysis of a job that has lost processes to another collector, or with one, goes on with the rest.
void Monitor::part_with_away_feeds(Nanos now) {
  std::erase_if(jobs_, [&](Entry& entry) {
    if (!entry.live || !any_of(entry.live->feeds(), std::mem_fn(&Feed::is_away))) return false;
    if (any_of(entry.live->feeds(), std::not_fn(&Feed::is_away))) {
      for (Feed* feed : entry.live->feeds()) {
        feed->broken = true;
        if (!feed->is_away() && !feed->unplaced) feed->unplaced = now;
      }
      return false;
    }
    say(entry, entry.findings.end_all("another collector follows the job"));
    for (Feed* feed : entry.live->feeds()) feed->job = nullptr;
    return true;
  });
}

void Monitor::place_feeds(Nanos now) {
  part_with_away_feeds(now);
  std::vector<RecordedJob> jobs = feeds_.catalog();
  for (auto recorded = jobs.rbegin(); recorded != jobs.rend(); ++recorded) {
    const std::vector<Feed*> feeds = feeds_.of(*recorded);
    const Nanos patience = has_unseen_members(recorded->job) ? kAssembly : 0;
    if (!any_of(feeds, [&](const Feed& feed) { return feed.unplaced && now - *feed.unplaced >= patience; })) continue;
    if (!regroup(*recorded, feeds)) start(std::move(*recorded), feeds);
    for (Feed* feed : feeds) feed->unplaced.reset();
  }
  // The catalog may leave out a process whose claims contradict others'.
  feeds_.give_up_placing(now - 2 * kAssembly);
}

// Whether the job's analysis can go on, with its new communicators.
bool Monitor::regroup(const RecordedJob& recorded, const std::vector<Feed*>& feeds) {
  const auto entry = std::ranges::find(jobs_, feeds.front()->job, [](const Entry& e) { return e.live.get(); });
  if (entry == jobs_.end() || !entry->live || entry->live->feeds() != feeds ||
      any_of(feeds, std::mem_fn(&Feed::broken)) || !entry->live->regroup(recorded))
    return false;
  entry->changed = true;
  return true;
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
    for (int use = 2; contains(jobs_, entry.id, &Entry::id); ++use) entry.id = fmt::format("{}-{}", name, use);
    say(entry, {fmt::format("started, with {} on {}", format_count(recorded.job.ranks.size(), "rank"),
                            format_count(recorded.job.hosts.size(), "host"))});
  }
  entry.forming = forming;
  entry.rebinder = {};
  entry.live.reset();
  entry.live = std::make_unique<LiveJob>(std::move(recorded), feeds, settings_.live, totals);
  for (Feed* feed : feeds) Feeds::attach(*feed, *entry.live);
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
  feeds_.outdate_catalog();
  entry.live.reset();
  return_freed_memory();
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

// What follows an analysis's turn. Says whether it is behind.
bool Monitor::review(Entry& entry, Nanos now) {
  LiveJob& live = *entry.live;
  const std::vector<Feed*>& feeds = live.feeds();
  if (live.lag() > kMaxLag) {
    say(entry, {fmt::format("the analysis skips {} to catch up; all of it is stored", format_duration(live.lag()))});
    for (Feed* feed : feeds) Feeds::interrupt(*feed, now);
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
  // A conclusion keeps all but one of the job's workers idle, so fewer are drawn while steps are long.
  const Nanos respite = now - stepped_ > kLongStep ? kRespite : 0;
  if (entry.changed && now >= entry.due + respite) entry.due = now + paced([&] { conclude(entry, now); });
  return live.lag() > 0;
}

// Jobs have their turns side by side, and a large one's has several threads.
bool Monitor::take_turns(Nanos now) {
  std::vector<Entry*> ready;
  for (Entry& entry : jobs_) {
    if (entry.live && !any_of(entry.live->feeds(), [](const Feed& feed) { return feed.unplaced || feed.is_away(); }))
      ready.push_back(&entry);
  }
  std::vector<std::exception_ptr> failures(ready.size());
  parallel_for(ready.size(), [&](std::size_t i) {
    try {
      ready[i]->changed = ready[i]->live->advance(now) || ready[i]->changed;
    } catch (const std::exception&) {
      failures[i] = std::current_exception();
    }
  });
  bool more = false;
  for (std::size_t i = 0; i < ready.size(); ++i) {
    try {
      if (failures[i]) std::rethrow_exception(failures[i]);
      more = review(*ready[i], now) || more;
    } catch (const std::exception& error) {
      if (ready[i]->live) end(*ready[i], fmt::format("its analysis failed ({})", error.what()), now);
    }
  }
  return more;
}

bool Monitor::step(Nanos now) {
  if (now >= placing_due_ && feeds_.is_catalog_outdated()) placing_due_ = now + paced([&] { place_feeds(now); });
  const bool more = take_turns(now);
  stepped_ = now;
  constexpr std::ptrdiff_t kMaxEnded = 16;
  auto ended = std::ranges::count_if(jobs_, [](const Entry& entry) { return !entry.live; });
  std::erase_if(jobs_, [&](const Entry& entry) { return !entry.live && (ended-- > kMaxEnded || now >= entry.due); });
  feeds_.sweep();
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
