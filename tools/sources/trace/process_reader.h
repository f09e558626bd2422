// One process's records in order, over all its files, a few at a time.
#pragma once

#include "model/skipped.h"
#include "nccl_skew/trace/codec.h"
#include "read_plan.h"
#include "util/numbers.h"

namespace nccl_skew {

// Between turns it holds no file open, and at most a `window` of decoded bytes. Identities were read when the files
// were indexed, and are passed over.
class ProcessReader {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void take(trace::Record& record) = 0;
    // Something was left out before the next record.
    virtual void skip() = 0;
  };

  ProcessReader(std::vector<PlannedRead> reads, std::string damage, std::size_t window);

  // All that happened before this has been read. Nothing at the end.
  std::optional<RawTime> position() const { return only_if(!ended_, position_); }
  // Finds where it begins.
  void start();
  // Reads past `limit`, or about `quota` bytes of records if those come first.
  void advance(RawTime limit, std::size_t quota, trace::RecordDecoder& decoder, Listener& listener);

  std::uint64_t bytes_read() const { return bytes_read_; }
  const std::string& damage() const { return damage_; }
  const Skipped& skipped() const { return skipped_; }

 private:
  const trace::ChunkHeader* next_chunk();
  bool read_chunk(RawTime limit, std::size_t& quota, trace::RecordDecoder& decoder, Listener& listener);
  void read_clocks_ahead(trace::RecordDecoder& decoder, Listener& listener);

  std::vector<PlannedRead> reads_;
  std::size_t next_read_ = 0;
  ChunkCursor cursor_{"", 0, 0};
  std::uint64_t reached_ = 0;  // chunk numbers, since files may overlap
  std::uint64_t repeats_until_ = 0;
  std::uint64_t sampled_ahead_ = 0;  // the clock samples of this chunk were read before their turn
  bool gap_ = false;
  bool ended_ = false;
  RawTime position_{kMinTime};
  std::uint64_t bytes_read_ = 0;
  std::string damage_;
  Skipped skipped_;
  std::uint64_t counted_ = 0;  // of the cursor's damage

  // Of a chunk that was left in the middle.
  std::size_t window_;
  std::size_t done_ = 0;  // decoded bytes
  std::string next_records_;
  std::size_t used_ = 0;  // of those
  trace::CodecState state_;
};

}  // namespace nccl_skew
