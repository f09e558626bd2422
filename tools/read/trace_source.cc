#include "read/trace_source.h"

#include <utility>

#include "model/progress.h"
#include "read/kernel_times.h"
#include "read/record_reader.h"
#include "read/walk.h"
#include "team/shard.h"

namespace nccl_skew {
namespace {

// How to read one process's trace.
struct Route {
  Stream stream;
  std::vector<Leg> legs;
  std::string damage;
  std::vector<trace::Record> remarks;
  Skipped skipped;
};

// Reads one shard's processes, in step with all others.
class TracePart final : public Source, Walk::Listener {
 public:
  TracePart(const Shard& shard, const std::vector<const Route*>& routes)
      : job_(shard.job()), team_(shard.team()), routes_(routes), reader_(job_, streams_of(routes)) {
    // An operation's record is about 100 bytes. A turn reads a small part of a segment, and a window lasts for some.
    const std::size_t segment_bytes = 100 * segment_visits(job_) / job_.ranks.size();
    for (const Route* route : routes) {
      const std::size_t ranks = route->stream.ranks.size();
      walks_.emplace_back(route->legs, route->damage, ranks * segment_bytes).start();
      quotas_.push_back(ranks * segment_bytes / 4);
    }
    for (const Host& host : job_.hosts) origins_.push_back(host.origin);
  }

  const Job& job() const override { return job_; }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    origins_ = origins;
    intake_ = &intake;
    evidence_ = &evidence;
    const Nanos start = position();
    const Nanos limit = start == kMaxTime ? 0 : start + stride_;
    for (process_ = 0; process_ < walks_.size(); ++process_) {
      Walk& walk = walks_[process_];
      if (!begun_) {
        for (trace::Record remark : routes_[process_]->remarks) take(remark);
      } else if (!walk.position()) {
        continue;
      }
      prefetch_bytes(&walk, sizeof walk);
      reader_.prefetch(process_);
      const std::uint64_t before = walk.bytes_read();
      // Times beyond any job's length are all the same in rough time, so they are read without regard to it.
      const RawTime own_limit = origins[reader_.stream(process_).host] + limit;
      const bool lost = walk.position() && time_of(process_) <= limit && *walk.position() > own_limit;
      walk.advance(lost ? *walk.position() : own_limit, quotas_[process_], decoder_, *this);
      g_progress.done += walk.bytes_read() - before;
      if (walk.position()) continue;
      reader_.end(process_, intake, walk.damage());
      reader_.skipped() += walk.skipped();
      reader_.skipped() += routes_[process_]->skipped;
    }
    begun_ = true;
    if (start == kMaxTime) return std::nullopt;
    // Where a quota ended the turn, the quieter processes must not run far ahead.
    const Nanos reached = std::min(position(), limit);
    stride_ = std::clamp(2 * (reached - start), kMillisecond, kSecond);
    return reached;
  }

  Losses losses() const override { return reader_.losses(origins_, team_); }

 private:
  static std::vector<Stream> streams_of(const std::vector<const Route*>& routes) {
    std::vector<Stream> streams;
    for (const Route* route : routes) streams.push_back(route->stream);
    return streams;
  }

  void take(trace::Record& record) override { reader_.take(process_, record, *intake_, *evidence_); }
  void skip() override { reader_.skip(process_); }

  Nanos time_of(Index process) const {
    const std::optional<RawTime> raw = walks_[process].position();
    return raw ? to_nanos(as_real(*raw - origins_[reader_.stream(process).host])) : kMaxTime;
  }
  // Of the process that is furthest behind, in any shard.
  Nanos position() const {
    Nanos least = kMaxTime;
    for (Index process = 0; process < walks_.size(); ++process) least = std::min(least, time_of(process));
    return team_.least(least);
  }

  const Job& job_;
  Team& team_;
  std::vector<const Route*> routes_;
  RecordReader reader_;
  std::vector<Walk> walks_;
  std::vector<std::size_t> quotas_;
  trace::RecordDecoder decoder_;
  std::vector<RawTime> origins_;
  Nanos stride_ = kSecond;
  bool begun_ = false;
  // During `advance`.
  Index process_ = 0;
  Intake* intake_ = nullptr;
  Evidence* evidence_ = nullptr;
};

class TraceSource final : public Source {
 public:
  TraceSource(RecordedJob recorded, Shelf shelf, std::vector<std::vector<Leg>> itinerary)
      : job_(std::move(recorded.job)),
        readers_{std::vector<Index>(job_.hosts.size()), shelf.transport},
        borrowed_(std::move(shelf.borrowed)) {
    for (std::size_t i = 0; i < recorded.streams.size(); ++i) {
      Volumes& volumes = shelf.streams.at(recorded.streams[i].id);
      readers_.processes[recorded.streams[i].host] = volumes.reader;
      if (!shelf.has(volumes)) continue;
      for (const Leg& leg : itinerary[i]) {
        const auto volume =
            std::ranges::find(volumes.detail, leg.extent.path, [](const Volume& v) { return v.body.path; });
        if (volume != volumes.detail.end())
          bytes_ += std::max(std::min(leg.extent.end, volume->body.end), leg.extent.begin) - leg.extent.begin;
      }
      routes_.push_back({std::move(recorded.streams[i]), std::move(itinerary[i]), std::move(volumes.damage),
                         std::move(volumes.remarks), volumes.skipped});
    }
  }

  const Job& job() const override { return job_; }
  const Readers* readers() const override { return &readers_; }

  std::unique_ptr<Source> part(const Shard& shard) const override {
    std::vector<const Route*> own;
    for (const Route& route : routes_) {
      if (shard.home_of_host(route.stream.host) == shard.team().me()) own.push_back(&route);
    }
    g_progress.total = bytes_;
    return with_kernel_times(std::make_unique<TracePart>(shard, own), shard.team());
  }

  // For a caller that reads it all in one thread.
  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    if (!whole_) whole_ = part(shard_.emplace(job_, alone_));
    return whole_->advance(origins, intake, evidence);
  }
  Losses losses() const override { return whole_ ? whole_->losses() : Losses{}; }

 private:
  Job job_;
  Readers readers_;
  std::shared_ptr<void> borrowed_;
  std::vector<Route> routes_;  // of this process's hosts
  std::uint64_t bytes_ = 0;
  Team alone_;
  std::optional<Shard> shard_;
  std::unique_ptr<Source> whole_;
};

}  // namespace

std::unique_ptr<Source> open_trace_source(RecordedJob recorded, Shelf shelf, std::optional<Nanos> last) {
  auto itinerary = plan_itinerary(recorded, shelf, last);
  return std::make_unique<TraceSource>(std::move(recorded), std::move(shelf), std::move(itinerary));
}

}  // namespace nccl_skew
