// The processes that live analysis hears of: their chunks, the jobs that they make up, and which collector has each.
#pragma once

#include <functional>

#include "collect/peers/peers.h"

namespace nccl_skew::collect {

class Feeds {
 public:
  using Log = std::function<void(std::string line)>;
  using Lend = std::function<void(std::uint64_t loan, const Arrival&)>;
  Feeds(Log log, Lend lend) : log_(std::move(log)), lend_(std::move(lend)) {}

  void take(Arrival arrival, Nanos now);
  // Forgets those that are gone.
  void sweep();

  // The jobs of the feeds that are here, and are analysed or wait to be. Newest first.
  std::vector<RecordedJob> catalog();
  bool is_catalog_outdated() const;
  void outdate_catalog() { outdated_ = true; }
  std::vector<Feed*> of(const RecordedJob& recorded);
  // For those that have waited for a job since before this time.
  void give_up_placing(Nanos before);
  // A new analysis has read its identity.
  static void attach(Feed& feed, LiveJob& job);
  // Drops what is queued, so its job's analysis must start afresh.
  static void interrupt(Feed& feed, Nanos now);

  // From the last catalog.
  const std::vector<Claim>& claims() const { return claims_; }
  // Gives this collector's own streams to the most senior claims. A loan that is not among these has ended.
  void lend(const std::map<std::uint64_t, Request>& requests, Nanos now);
  // Zero if there is none.
  std::uint64_t lender_of(std::uint64_t stream) const { return all_.contains(stream) ? all_.at(stream).lender : 0; }
  std::uint64_t borrower_of(std::uint64_t stream) const { return all_.contains(stream) ? all_.at(stream).borrower : 0; }

 private:
  void take_chunk(Feed& feed, std::string chunk, Nanos now);
  void take_identity(Feed& feed, const trace::ChunkHeader& header, const std::string& chunk, Nanos now);
  void make_room(Feed& feed);
  void miss(Feed& feed, Nanos now);
  void add_claims(const RecordedJob& recorded);
  void move(Feed& feed, std::uint64_t loan, Nanos now);

  const Log log_;
  const Lend lend_;
  std::map<std::uint64_t, Feed> all_;  // by stream
  std::vector<Claim> claims_;
  bool outdated_ = false;
};

}  // namespace nccl_skew::collect
