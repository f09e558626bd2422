// The part of Feeds that says which collector has each. peers.h has the method.
#include <unordered_map>

#include "feeds.h"
#include "text/format.h"

namespace nccl_skew::collect {
namespace {

// A part of a job may have no numbers for its ranks but those within its communicators.
Seniority seniority_of(const Identity& identity) {
  const std::int64_t rank = identity.process.launcher_rank;
  return {rank >= 0 ? rank : identity.communicators.begin()->second.rank, identity.stream};
}

}  // namespace

void Feeds::add_claims(const RecordedJob& recorded) {
  const std::vector<Feed*> feeds = of(recorded);
  Seniority seniority = seniority_of(feeds.front()->identity);
  for (const Feed* feed : feeds) seniority = std::min(seniority, seniority_of(feed->identity));
  std::set<std::uint64_t> lacking;
  for (const Communicator& communicator : recorded.job.communicators) {
    if (communicator.forming || !communicator.is_whole()) lacking.insert(communicator.id);
  }
  for (Feed* feed : feeds) {
    feed->held_by = seniority;
    // Its lender has forgotten it, and it may connect again.
    if (feed->lender != 0 && !feed->connected) lacking.insert(feed->identity.communicators.begin()->second.id);
  }
  for (const std::uint64_t id : lacking) claims_.push_back({id, seniority});
}

// Whoever gets it is first told to forget what it had, since that has a hole after it.
void Feeds::move(Feed& feed, std::uint64_t loan, Nanos now) {
  const std::uint64_t stream = feed.identity.stream;
  if (feed.borrower != 0) lend_(feed.borrower, {Arrival::kRecalled, stream});
  if (loan != 0) {
    lend_(loan, {Arrival::kRecalled, stream});
    for (const auto& [number, chunk] : feed.identity_chunks) lend_(loan, {Arrival::kChunk, stream, chunk.bytes});
    for (const Feed::Chunk& chunk : feed.queue) lend_(loan, {Arrival::kChunk, stream, chunk.bytes});
    if (!feed.connected) lend_(loan, {Arrival::kClosed, stream});
  }
  feed.borrower = loan;
  feed.unplaced = now;
  feed.broken = outdated_ = true;
}

void Feeds::lend(const std::map<std::uint64_t, Request>& requests, Nanos now) {
  using Bid = std::pair<Seniority, std::uint64_t>;  // with its loan
  std::unordered_map<std::uint64_t, Bid> bids;      // the best for each communicator
  const auto add = [&](const std::vector<Claim>& claims, std::uint64_t loan) {
    for (const auto& [communicator, seniority] : claims) {
      Bid& best = bids.try_emplace(communicator, seniority, loan).first->second;
      best = std::min(best, Bid(seniority, loan));
    }
  };
  add(claims_, 0);
  for (const auto& [loan, request] : requests) add(request.claims, loan);

  std::map<std::pair<std::uint64_t, std::string>, std::size_t> lent;  // processes, by loan and job
  for (auto& [stream, feed] : all_) {
    if (feed.borrower != 0 && !requests.contains(feed.borrower)) {
      move(feed, 0, now);
      feed.held_by.reset();
    }
    if (feed.lender != 0 || !feed.held_by || bids.empty()) continue;
    Bid best(*feed.held_by, feed.borrower);
    for (const auto& [index, communicator] : feed.identity.communicators) {
      const auto bid = bids.find(communicator.id);
      if (bid != bids.end() && bid->second.first < best.first) best = bid->second;
    }
    feed.held_by = best.first;
    if (best.second == feed.borrower) continue;
    move(feed, best.second, now);
    if (best.second != 0) ++lent[{best.second, feed.identity.process.job.substr(0, 128)}];
  }
  for (const auto& [key, count] : lent) {
    log_(fmt::format("{}the collector on {} analyses {} stored here",
                     key.second.empty() ? "" : "job " + key.second + ": ", requests.at(key.first).borrower.name,
                     format_count(count, "stream")));
  }
}

}  // namespace nccl_skew::collect
