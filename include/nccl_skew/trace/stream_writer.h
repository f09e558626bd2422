// Gathers one process's records into chunks.
#pragma once

#include <array>
#include <functional>
#include <string>

#include "nccl_skew/trace/chunk.h"
#include "nccl_skew/trace/codec.h"

namespace nccl_skew::trace {

class StreamWriter {
 public:
  // Takes a finished chunk, and says whether it could.
  using Output = std::function<bool(Section, std::string chunk)>;

  StreamWriter(std::uint64_t stream, Output output) : stream_(stream), output_(std::move(output)) {}

  // The time that chunks are labelled with until the next call.
  void set_time(RawTime now) { now_ = now; }
  void add(const Record& record);
  void add(const Operation& operation);
  void add(const Transfer& transfer);
  void flush();

  // Finished operations in chunks that the output refused.
  std::uint64_t lost_operations() const { return lost_operations_; }
  // And the other records in them, apart from those that a later one replaces.
  std::uint64_t lost_records() const { return lost_records_; }

 private:
  struct Pending {
    RecordEncoder records;
    RawTime begin;
    std::uint64_t operations = 0;
    std::uint64_t others = 0;
  };
  Pending& room_in(Section section);
  void seal(Section section);

  std::uint64_t stream_;
  Output output_;
  ChunkPacker packer_;
  std::array<Pending, 3> pending_;
  std::uint64_t next_number_ = 0;
  std::uint64_t identity_chunks_ = 0;
  std::uint64_t lost_operations_ = 0;
  std::uint64_t lost_records_ = 0;
  RawTime now_;
};

}  // namespace nccl_skew::trace
