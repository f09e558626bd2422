#include "read/trace_source.h"

#include <fmt/core.h>

#include <set>

#include "model/format.h"
#include "read/chunk_cursor.h"
#include "read/stamps.h"

namespace nccl_skew {
namespace {

constexpr Nanos kStride = kSecond;

class TraceSource : public Source {
 public:
  explicit TraceSource(RecordedJob recorded) : job_(std::move(recorded.job)) {
    for (Stream& stream : recorded.streams) {
      processes_[{stream.host, stream.pid}] = static_cast<Index>(readers_.size());
      ChunkCursor cursor(stream.path);
      readers_.push_back({std::move(stream), std::move(cursor)});
    }
  }

  const Job& job() const override { return job_; }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    std::optional<Nanos> limit;
    const auto next_time = [&](Reader& reader) -> std::optional<Nanos> {
      const trace::ChunkHeader* header = reader.cursor.peek();
      return header != nullptr ? std::optional(to_nanos(as_real(header->end - origins[reader.stream.host])))
                               : std::nullopt;
    };
    for (Reader& reader : readers_) {
      if (const auto time = next_time(reader)) limit = std::min(*time + kStride, limit.value_or(*time + kStride));
      reader.cursor.park();
    }
    for (Reader& reader : readers_) {
      for (auto time = next_time(reader); time && time <= limit; time = next_time(reader)) {
        reader.cursor.read([&](trace::Record& record) { take(reader, record, intake, evidence); });
      }
      reader.cursor.park();
      if (reader.cursor.peek() != nullptr) continue;
      for (const auto& [serial, visit] : reader.open) intake.take(visit);
      reader.open.clear();
    }
    return limit;
  }

  Losses losses() const override {
    Losses losses;
    losses.warnings.assign(notes_.begin(), notes_.end());
    std::vector<Index> cut;
    std::uint64_t hidden_broadcasts = 0;
    for (const Reader& reader : readers_) {
      losses.dropped_records += reader.heartbeat.dropped_operations + reader.heartbeat.dropped_events;
      hidden_broadcasts = std::max(hidden_broadcasts, reader.heartbeat.hidden_broadcasts);
      if (!reader.cursor.damage().empty()) {
        losses.warnings.push_back(reader.cursor.damage());
      } else if (!reader.heartbeat.closed) {
        for (const auto& [gpu, rank] : reader.stream.ranks) cut.push_back(rank);
      }
    }
    if (!cut.empty()) {
      losses.warnings.push_back(
          fmt::format("the trace of {} is cut short: the process is still running, was killed, or lost its disk",
                      describe_ranks(job_, cut)));
    }
    if (hidden_broadcasts > 0)
      losses.warnings.push_back(fmt::format("NCCL did not report {}", format_count(hidden_broadcasts, "broadcast")));
    return losses;
  }

 private:
  struct Reader {
    Stream stream;
    ChunkCursor cursor;
    std::map<std::uint64_t, Visit> open;  // until the finished record replaces it
    StampReader stamps;
    trace::Heartbeat heartbeat;
  };

  void take(Reader& reader, trace::Record& record, Intake& intake, Evidence& evidence) {
    const Stream& stream = reader.stream;
    if (const auto* operation = std::get_if<trace::Operation>(&record)) {
      take(reader, *operation, intake);
    } else if (auto* transfer = std::get_if<trace::Transfer>(&record)) {
      const auto owner = processes_.find({stream.host, transfer->owner_pid != 0 ? transfer->owner_pid : stream.pid});
      const auto own = static_cast<Index>(&reader - readers_.data());
      if (owner != processes_.end()) intake.take(transfer->owner_pid != 0 ? owner->second : own, std::move(*transfer));
    } else if (const auto* timer = std::get_if<trace::TimerSample>(&record)) {
      if (stream.ranks.contains(timer->gpu)) evidence.timers[stream.ranks.at(timer->gpu)].push_back(*timer);
    } else if (const auto* clock = std::get_if<trace::ClockSample>(&record)) {
      evidence.clocks[stream.host].push_back(*clock);
    } else if (auto* status = std::get_if<trace::SyncStatus>(&record)) {
      evidence.statuses[stream.host].push_back(std::move(*status));
    } else if (const auto* heartbeat = std::get_if<trace::Heartbeat>(&record)) {
      reader.heartbeat = *heartbeat;
    } else if (const auto* note = std::get_if<trace::Note>(&record)) {
      constexpr std::size_t kMaxNotes = 32;
      if (notes_.size() < kMaxNotes) notes_.insert(note->text);
    } else {
      Aside aside{static_cast<Index>(&reader - readers_.data()), stream.host, {}, std::move(record)};
      for (const auto& [gpu, rank] : stream.ranks) {
        constexpr std::uint32_t kMaxGpus = 4096;
        if (gpu >= kMaxGpus) break;
        aside.ranks.resize(gpu, kNobody);
        aside.ranks.push_back(rank);
      }
      evidence.asides.push_back(std::move(aside));
    }
  }

  void take(Reader& reader, const trace::Operation& record, Intake& intake) const {
    const auto found = reader.stream.memberships.find(record.communicator);
    if (found == reader.stream.memberships.end()) return;
    const Membership& member = found->second;
    Visit visit{.rank = member.rank,
                .communicator = member.communicator,
                .position = member.position,
                .peer = record.peer,
                .function = record.function,
                .algorithm = record.algorithm,
                .protocol = record.protocol,
                .flags = record.flags,
                .sequence = record.sequence,
                .serial = record.serial,
                .batch = record.batch,
                .bytes = record.bytes,
                .called = record.called,
                .launched = record.launched,
                .enqueued = record.enqueued,
                .seen = record.seen};
    reader.stamps.read(record, job_.ranks[member.rank].nccl_version, visit);
    if ((record.flags & trace::Operation::kOpen) != 0) {
      reader.open[record.serial] = visit;
    } else {
      reader.open.erase(record.serial);
      intake.take(visit);
    }
  }

  Job job_;
  std::vector<Reader> readers_;
  std::map<std::pair<Index, std::int64_t>, Index> processes_;  // by host and pid
  std::set<std::string> notes_;
};

}  // namespace

std::unique_ptr<Source> open_trace_source(RecordedJob recorded) {
  return std::make_unique<TraceSource>(std::move(recorded));
}

}  // namespace nccl_skew
