#include "read/trace_source.h"

#include <utility>

#include "nccl_skew/trace/rotation.h"
#include "read/itinerary.h"
#include "read/record_reader.h"

namespace nccl_skew {
namespace {

constexpr Nanos kStride = kSecond;

// One process's chunks, over all its legs and each once. Identities were read when the files were shelved.
class Walk {
 public:
  Walk(std::vector<Leg> legs, std::string damage) : legs_(std::move(legs)), damage_(std::move(damage)) {}

  const trace::ChunkHeader* peek() {
    for (;;) {
      const trace::ChunkHeader* header = cursor_.peek();
      if (header == nullptr) {
        if (!cursor_.damage().empty()) damage_ = cursor_.damage();
        if (next_leg_ == legs_.size()) return nullptr;
        const Leg& leg = legs_[next_leg_++];
        cursor_ = ChunkCursor(leg.extent.path, leg.extent.begin, leg.extent.end);
        gap_ = gap_ || leg.after_gap;
        repeats_until_ = reached_;
      } else if (header->section == trace::Section::kIdentity ||
                 (header->number != trace::kSummaryChunk && header->number <= repeats_until_)) {
        cursor_.skip();
      } else {
        return header;
      }
    }
  }

  // Whether something was left out before the next chunk. It says so once.
  bool take_gap() { return std::exchange(gap_, false); }
  void read(const std::function<void(trace::Record&)>& take) {
    reached_ = cursor_.peek()->number;
    cursor_.read(take);
  }
  void park() { cursor_.park(); }
  const std::string& damage() const { return damage_; }

 private:
  std::vector<Leg> legs_;
  std::size_t next_leg_ = 0;
  ChunkCursor cursor_{"", 0, 0};
  std::uint64_t reached_ = 0;
  std::uint64_t repeats_until_ = 0;
  bool gap_ = false;
  std::string damage_;
};

class TraceSource : public Source {
 public:
  TraceSource(RecordedJob recorded, const Shelf& shelf, std::vector<std::vector<Leg>> itinerary)
      : job_(std::move(recorded.job)), reader_(job_, recorded.streams) {
    for (std::size_t i = 0; i < recorded.streams.size(); ++i) {
      const Volumes& volumes = shelf.streams.at(recorded.streams[i].id);
      walks_.emplace_back(std::move(itinerary[i]), volumes.damage);
      remarks_.push_back(volumes.remarks);
    }
    for (const Host& host : job_.hosts) origins_.push_back(host.origin);
  }

  const Job& job() const override { return job_; }

  std::optional<Nanos> advance(const std::vector<RawTime>& origins, Intake& intake, Evidence& evidence) override {
    origins_ = origins;
    std::optional<Nanos> limit;
    for (Index process = 0; process < walks_.size(); ++process) {
      for (trace::Record& remark : std::exchange(remarks_[process], {}))
        reader_.take(process, remark, intake, evidence);
      if (const auto time = next_time(process)) limit = std::min(*time + kStride, limit.value_or(*time + kStride));
      walks_[process].park();
    }
    for (Index process = 0; process < walks_.size(); ++process) {
      Walk& walk = walks_[process];
      for (auto time = next_time(process); time && time <= limit; time = next_time(process)) {
        if (walk.take_gap()) reader_.skip(process);
        walk.read([&](trace::Record& record) { reader_.take(process, record, intake, evidence); });
      }
      if (walk.peek() == nullptr) reader_.end(process, intake, walk.damage());
      walk.park();
    }
    return limit;
  }

  Losses losses() const override { return reader_.losses(origins_); }

 private:
  std::optional<Nanos> next_time(Index process) {
    const trace::ChunkHeader* header = walks_[process].peek();
    if (header == nullptr) return std::nullopt;
    return to_nanos(as_real(header->end - origins_[reader_.stream(process).host]));
  }

  Job job_;
  RecordReader reader_;
  std::vector<Walk> walks_;  // by process, as are the remarks
  std::vector<std::vector<trace::Record>> remarks_;
  std::vector<RawTime> origins_;
};

}  // namespace

std::unique_ptr<Source> open_trace_source(RecordedJob recorded, const Shelf& shelf, std::optional<Nanos> last) {
  auto itinerary = plan_itinerary(recorded, shelf, last);
  return std::make_unique<TraceSource>(std::move(recorded), shelf, std::move(itinerary));
}

}  // namespace nccl_skew
