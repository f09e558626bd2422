#include "read/trace_source.h"

#include "read/chunk_cursor.h"
#include "read/record_reader.h"

namespace nccl_skew {
namespace {

constexpr Nanos kStride = kSecond;

class TraceSource : public Source {
 public:
  TraceSource(RecordedJob recorded, const Shelf& shelf)
      : job_(std::move(recorded.job)), reader_(job_, recorded.streams) {
    for (const Stream& stream : recorded.streams) cursors_.emplace_back(shelf.paths.at(stream.id));
    for (const Host& host : job_.hosts) origins_.push_back(host.origin);
  }

  const Job& job() const override { return job_; }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    origins_ = origins;
    std::optional<Nanos> limit;
    for (Index process = 0; process < cursors_.size(); ++process) {
      if (const auto time = next_time(process)) limit = std::min(*time + kStride, limit.value_or(*time + kStride));
      cursors_[process].park();
    }
    for (Index process = 0; process < cursors_.size(); ++process) {
      ChunkCursor& cursor = cursors_[process];
      for (auto time = next_time(process); time && time <= limit; time = next_time(process))
        cursor.read([&](trace::Record& record) { reader_.take(process, record, intake, evidence); });
      cursor.park();
      if (cursor.peek() == nullptr) reader_.end(process, intake, cursor.damage());
    }
    return limit;
  }

  Losses losses() const override { return reader_.losses(origins_); }

 private:
  std::optional<Nanos> next_time(Index process) {
    const trace::ChunkHeader* header = cursors_[process].peek();
    if (header == nullptr) return std::nullopt;
    return to_nanos(as_real(header->end - origins_[reader_.stream(process).host]));
  }

  Job job_;
  RecordReader reader_;
  std::vector<ChunkCursor> cursors_;  // by process
  std::vector<RawTime> origins_;
};

}  // namespace

std::unique_ptr<Source> open_trace_source(RecordedJob recorded, const Shelf& shelf) {
  return std::make_unique<TraceSource>(std::move(recorded), shelf);
}

}  // namespace nccl_skew
