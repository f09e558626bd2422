#include "process_reader.h"

#include <utility>

#include "nccl_skew/trace/rotation.h"
#include "util/prefetch.h"

namespace nccl_skew {
namespace {

bool is_sample(const trace::Record& record) {
  return std::holds_alternative<trace::TimerSample>(record) || std::holds_alternative<trace::ClockSample>(record);
}

}  // namespace

ProcessReader::ProcessReader(std::vector<PlannedRead> reads, std::string damage, std::size_t window)
    : reads_(std::move(reads)), damage_(std::move(damage)), window_(window) {}

const trace::ChunkHeader* ProcessReader::next_chunk() {
  for (;;) {
    const trace::ChunkHeader* header = cursor_.peek();
    if (cursor_.damaged() > counted_) {
      skipped_[Skip::kDamagedChunks] += cursor_.damaged() - counted_;
      counted_ = cursor_.damaged();
      damage_ = cursor_.damage();
      gap_ = true;
    }
    if (header == nullptr) {
      ended_ = next_read_ == reads_.size();
      if (ended_) return nullptr;
      const PlannedRead& planned = reads_[next_read_++];
      cursor_ = ChunkCursor(planned.extent.path, planned.extent.begin, planned.extent.end);
      counted_ = 0;
      gap_ = gap_ || planned.after_gap;
      repeats_until_ = reached_;
    } else if (header->section == trace::Section::kIdentity ||
               (header->number != trace::kSummaryChunk && header->number <= repeats_until_)) {
      cursor_.skip();
    } else {
      if (done_ == 0) position_ = header->section == trace::Section::kOperations ? header->begin : header->end;
      return header;
    }
  }
}

void ProcessReader::start() {
  next_chunk();
  cursor_.read_ahead();
  cursor_.park();
}

// False if it stopped in the middle.
bool ProcessReader::read_chunk(RawTime limit, std::size_t& quota, trace::RecordDecoder& decoder, Listener& listener) {
  constexpr std::size_t kNotWorthKeeping = 1024;
  const trace::ChunkHeader header = *cursor_.peek();
  const bool sampled = header.number == sampled_ahead_ && header.number != trace::kSummaryChunk;
  if (done_ == 0) state_ = {header.version};
  std::string whole;
  std::string_view records = std::string_view(next_records_).substr(used_);
  prefetch(records.substr(0, quota + kNotWorthKeeping));
  while (done_ < header.decoded_bytes) {
    if (records.empty()) {
      whole = cursor_.unpack();
      records = std::string_view(whole).substr(done_);
    }
    const std::size_t before = records.size();
    trace::Record* record = decoder.next(records, state_);
    done_ += before - records.size();
    quota -= std::min(quota, before - records.size());
    if (record == nullptr) ++skipped_[Skip::kUnknownRecords];
    if (record == nullptr || (sampled && is_sample(*record))) continue;
    const auto* operation = std::get_if<trace::Operation>(record);
    if (operation != nullptr) position_ = std::max(position_, std::min(operation->seen, header.end));
    listener.take(*record);
    if (operation == nullptr || (position_ <= limit && quota > 0) || header.decoded_bytes - done_ < kNotWorthKeeping)
      continue;
    if (!whole.empty()) next_records_ = records = trace::whole_records(records, window_);
    used_ = next_records_.size() - records.size();
    return false;
  }
  return true;
}

// Operations are aligned with the samples that were written after them.
void ProcessReader::read_clocks_ahead(trace::RecordDecoder& decoder, Listener& listener) {
  constexpr int kMostSkipped = 256;
  if (sampled_ahead_ > reached_) return;
  ChunkCursor ahead = cursor_.fork();
  const trace::ChunkHeader* header = ahead.peek();
  for (int skipped = 0; header != nullptr && header->section != trace::Section::kClocks; header = ahead.peek()) {
    if (++skipped > kMostSkipped) return;
    ahead.skip();
  }
  if (header == nullptr) return;
  sampled_ahead_ = header->number;
  ahead.guard([&] {
    const std::string bytes = ahead.unpack();
    trace::CodecState state{header->version};
    for (std::string_view records = bytes; !records.empty();) {
      if (trace::Record* record = decoder.next(records, state); record != nullptr && is_sample(*record))
        listener.take(*record);
    }
  });
}

void ProcessReader::advance(RawTime limit, std::size_t quota, trace::RecordDecoder& decoder, Listener& listener) {
  for (const trace::ChunkHeader* header = next_chunk(); header != nullptr && position_ <= limit && quota > 0;
       header = next_chunk()) {
    if (std::exchange(gap_, false)) listener.skip();
    reached_ = header->number;
    const std::uint64_t size = trace::kHeaderBytes + header->stored_bytes;
    bool finished = true;
    const bool sound = cursor_.guard([&] { finished = read_chunk(limit, quota, decoder, listener); });
    if (!finished) break;
    done_ = used_ = 0;
    std::string().swap(next_records_);
    bytes_read_ += size;
    if (sound) cursor_.skip();
  }
  cursor_.read_ahead();
  if (!ended_ && (done_ > 0 || quota == 0)) read_clocks_ahead(decoder, listener);
  cursor_.park();
}

}  // namespace nccl_skew
