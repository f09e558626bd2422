// The frame around a run of records: a fixed header, then a checksummed zstd payload.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "nccl_skew/trace/records.h"

struct ZSTD_CCtx_s;

namespace nccl_skew::trace {

inline constexpr std::string_view kMagic = "\x89SKW";
inline constexpr std::uint16_t kFormatVersion = 2;
inline constexpr std::size_t kHeaderBytes = 56;
inline constexpr std::size_t kTargetChunkBytes = std::size_t{64} << 10;
inline constexpr std::size_t kMaxChunkBytes = std::size_t{4} << 20;

class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Or the header is damaged, which only the rest of the file can tell.
class NewerFormat : public FormatError {
 public:
  using FormatError::FormatError;
};

struct ChunkHeader {
  Section section = Section::kIdentity;
  std::uint64_t stream = 0;  // random, one for each process
  std::uint64_t number = 0;  // counts the stream's chunks from 0
  RawTime begin;
  RawTime end;
  std::uint32_t decoded_bytes = 0;
  std::uint32_t stored_bytes = 0;
  std::uint16_t version = kFormatVersion;
};

class ChunkPacker {
 public:
  ChunkPacker();
  // The whole chunk. The header's two sizes and its version are filled in here.
  std::string pack(ChunkHeader header, std::string_view records);

 private:
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> compressor_;
};

// All throw FormatError. `chunk` starts at a header; the last two need the payload too. unpack returns the records'
// bytes.
ChunkHeader parse_header(std::string_view chunk);
ChunkHeader verify(std::string_view chunk);
std::string unpack(std::string_view chunk);

}  // namespace nccl_skew::trace
