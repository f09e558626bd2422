#include "trace.h"

#include <utility>

#include "parallel/shard.h"
#include "process_reader.h"
#include "sources/records/records.h"
#include "util/progress.h"

namespace nccl_skew {
namespace {

// How to read one process's trace.
struct ReadPlan {
  Stream stream;
  std::vector<PlannedRead> reads;
  std::string damage;
  std::vector<trace::Record> remarks;
  Skipped skipped;
};

// Reads one shard's processes, in step with all others.
class ShardReader final : public Source, ProcessReader::Listener {
 public:
  ShardReader(const Shard& shard, const std::vector<const ReadPlan*>& plans)
      : job_(shard.job()),
        workers_(shard.workers()),
        plans_(plans),
        reader_(job_, to_vector(plans, &ReadPlan::stream)) {
    // An operation's record is about 100 bytes. A turn reads a small part of a segment, and a window lasts for some.
    const std::size_t segment_bytes = 100 * segment_calls(job_) / job_.ranks.size();
    for (const ReadPlan* process_plan : plans) {
      const std::size_t ranks = process_plan->stream.ranks.size();
      readers_.emplace_back(process_plan->reads, process_plan->damage, ranks * segment_bytes).start();
      quotas_.push_back(ranks * segment_bytes / 4);
    }
    for (const Host& host : job_.hosts) origins_.push_back(host.origin);
  }

  const Job& job() const override { return job_; }
  Capabilities capabilities() const override { return kPluginCapabilities; }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    origins_ = origins;
    intake_ = &intake;
    evidence_ = &evidence;
    const Nanos start = position();
    const Nanos limit = start == kMaxTime ? 0 : start + stride_;
    for (process_ = 0; process_ < readers_.size(); ++process_) {
      ProcessReader& reader = readers_[process_];
      if (!begun_) {
        for (trace::Record remark : plans_[process_]->remarks) take(remark);
      } else if (!reader.position()) {
        continue;
      }
      prefetch_bytes(&reader, sizeof reader);
      reader_.prefetch(process_);
      const std::uint64_t before = reader.bytes_read();
      // Times beyond any job's length are all the same in rough time, so they are read without regard to it.
      const RawTime own_limit = origins[reader_.stream(process_).host] + limit;
      const bool lost = reader.position() && time_of(process_) <= limit && *reader.position() > own_limit;
      reader.advance(lost ? *reader.position() : own_limit, quotas_[process_], decoder_, *this);
      g_progress.done += reader.bytes_read() - before;
      if (reader.position()) continue;
      reader_.end(process_, intake, reader.damage());
      reader_.skipped() += reader.skipped();
      reader_.skipped() += plans_[process_]->skipped;
    }
    begun_ = true;
    if (start == kMaxTime) return std::nullopt;
    // Where a quota ended the turn, the quieter processes must not run far ahead.
    const Nanos reached = std::min(position(), limit);
    stride_ = std::clamp(2 * (reached - start), kMillisecond, kSecond);
    return reached;
  }

  Losses losses() const override { return reader_.losses(origins_, workers_); }

 private:
  void take(trace::Record& record) override { reader_.take(process_, record, *intake_, *evidence_); }
  void skip() override { reader_.skip(process_); }

  Nanos time_of(Index process) const {
    const std::optional<RawTime> raw = readers_[process].position();
    return raw ? to_nanos(as_real(*raw - origins_[reader_.stream(process).host])) : kMaxTime;
  }
  // Of the process that is furthest behind, in any shard.
  Nanos position() const {
    Nanos least = kMaxTime;
    for (Index process = 0; process < readers_.size(); ++process) least = std::min(least, time_of(process));
    return workers_.least(least);
  }

  const Job& job_;
  Workers& workers_;
  std::vector<const ReadPlan*> plans_;
  RecordReader reader_;
  std::vector<ProcessReader> readers_;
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
  TraceSource(RecordedJob recorded, TraceIndex traces, std::vector<std::vector<PlannedRead>> plan)
      : job_(std::move(recorded.job)),
        readers_{std::vector<Index>(job_.hosts.size()), traces.transport},
        borrowed_(std::move(traces.borrowed)) {
    for (std::size_t i = 0; i < recorded.streams.size(); ++i) {
      ProcessFiles& process_files = traces.streams.at(recorded.streams[i].id);
      readers_.processes[recorded.streams[i].host] = process_files.reader;
      if (!traces.has(process_files)) continue;
      for (const PlannedRead& planned : plan[i]) {
        const auto part =
            std::ranges::find(process_files.detail, planned.extent.path, [](const Part& v) { return v.body.path; });
        if (part != process_files.detail.end())
          bytes_ += std::max(std::min(planned.extent.end, part->body.end), planned.extent.begin) - planned.extent.begin;
      }
      plans_.push_back({std::move(recorded.streams[i]), std::move(plan[i]), std::move(process_files.damage),
                        std::move(process_files.remarks), process_files.skipped});
    }
  }

  const Job& job() const override { return job_; }
  Capabilities capabilities() const override { return kPluginCapabilities; }
  const Readers* readers() const override { return &readers_; }

  std::unique_ptr<Source> part(const Shard& shard) const override {
    std::vector<const ReadPlan*> own;
    for (const ReadPlan& process_plan : plans_) {
      if (shard.home_of_host(process_plan.stream.host) == shard.workers().me()) own.push_back(&process_plan);
    }
    g_progress.total = bytes_;
    return with_kernel_times(std::make_unique<ShardReader>(shard, own), shard.workers());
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
  std::vector<ReadPlan> plans_;  // of this process's hosts
  std::uint64_t bytes_ = 0;
  Workers alone_;
  std::optional<Shard> shard_;
  std::unique_ptr<Source> whole_;
};

}  // namespace

std::unique_ptr<Source> open_trace_source(RecordedJob recorded, TraceIndex traces, std::optional<Nanos> last) {
  auto plan = plan_reads(recorded, traces, last);
  return std::make_unique<TraceSource>(std::move(recorded), std::move(traces), std::move(plan));
}

}  // namespace nccl_skew
