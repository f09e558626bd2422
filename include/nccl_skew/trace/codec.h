// Records to bytes and back. Times are stored as differences within a chunk, so a chunk decodes on its own.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::trace {

// The values that the next record's are stored relative to.
struct CodecState {
  std::uint16_t version = kFormatVersion;  // of the chunk
  Nanos gpu = 0;
  Nanos raw = 0;
  Nanos wall = 0;
  std::uint64_t serial = 0;
  std::array<std::uint64_t, 64> sequences{};
};

class RecordEncoder {
 public:
  void add(const Record& record);
  void add(const Operation& operation);
  void add(const Transfer& transfer);
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear();

 private:
  template <class Body>
  void append(std::uint32_t code, std::size_t most_bytes, Body body);

  std::string buffer_;  // its first `size_` bytes are records, and the rest is room
  std::size_t size_ = 0;
  CodecState state_;
};

// Reads a chunk a record at a time. It keeps nothing of a chunk, so one can serve many in turn.
class RecordDecoder {
 public:
  // Takes the first record off `bytes`. It is null if of an unknown kind, and reused for a later one. A chunk starts
  // with a fresh `state`. Throws FormatError.
  Record* next(std::string_view& bytes, CodecState& state);

 private:
  // The commonest kinds keep their memory.
  Record operation_{std::in_place_type<Operation>};
  Record transfer_{std::in_place_type<Transfer>};
  Record other_;
};

// As many of the first records as fit in `size` bytes. Throws FormatError.
std::string_view whole_records(std::string_view bytes, std::size_t size);

// Skips records of unknown kinds, and returns how many. The record passed on is reused for the next. Throws
// FormatError.
std::size_t decode_records(std::string_view bytes, const std::function<void(Record&)>& take,
                           std::uint16_t version = kFormatVersion);
// The same for a whole chunk, of any version.
void decode_chunk(std::string_view chunk, const std::function<void(Record&)>& take);

}  // namespace nccl_skew::trace
