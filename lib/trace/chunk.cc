#include "nccl_skew/trace/chunk.h"

#define XXH_INLINE_ALL
#define ZSTD_STATIC_LINKING_ONLY
#include <xxhash.h>
#include <zstd.h>

#include <bit>
#include <cstring>

namespace nccl_skew::trace {
namespace {

static_assert(std::endian::native == std::endian::little, "the header is copied as it lies in memory");

struct StoredHeader {
  char magic[4];
  std::uint16_t version;
  std::uint16_t section;
  std::uint64_t checksum;  // of everything after it, seeded with the version and section
  std::uint64_t stream;
  std::uint64_t number;
  std::int64_t begin;
  std::int64_t end;
  std::uint32_t decoded_bytes;
  std::uint32_t stored_bytes;
};
static_assert(sizeof(StoredHeader) == kHeaderBytes);

StoredHeader stored_header(std::string_view chunk) {
  StoredHeader stored{};
  std::memcpy(&stored, chunk.data(), sizeof stored);
  return stored;
}

std::uint64_t checksum_of(std::string_view chunk) {
  const StoredHeader stored = stored_header(chunk);
  chunk.remove_prefix(offsetof(StoredHeader, stream));
  return XXH64(chunk.data(), chunk.size(), std::uint64_t{stored.version} << 16 | stored.section);
}

}  // namespace

ChunkPacker::ChunkPacker() : compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!compressor_) throw std::bad_alloc();
}

std::string ChunkPacker::pack(ChunkHeader header, std::string_view records) {
  std::string chunk(kHeaderBytes + ZSTD_compressBound(records.size()), '\0');
  // Operations are mostly the noise in their stamps, which has few repeats to look for and yields to entropy coding.
  constexpr int kFewSearches = -15;
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel,
                         header.section == Section::kOperations ? kFewSearches : 1);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_literalCompressionMode, 1);  // which a negative level turns off
  const std::size_t size = ZSTD_compress2(compressor_.get(), &chunk[kHeaderBytes], chunk.size() - kHeaderBytes,
                                          records.data(), records.size());
  if (ZSTD_isError(size) != 0) throw FormatError(ZSTD_getErrorName(size));
  chunk.resize(kHeaderBytes + size);

  StoredHeader stored{.magic = {},
                      .version = kFormatVersion,
                      .section = static_cast<std::uint16_t>(header.section),
                      .checksum = 0,
                      .stream = header.stream,
                      .number = header.number,
                      .begin = header.begin.ns,
                      .end = header.end.ns,
                      .decoded_bytes = static_cast<std::uint32_t>(records.size()),
                      .stored_bytes = static_cast<std::uint32_t>(size)};
  kMagic.copy(stored.magic, sizeof stored.magic);
  std::memcpy(chunk.data(), &stored, sizeof stored);
  stored.checksum = checksum_of(chunk);
  std::memcpy(chunk.data(), &stored, sizeof stored);
  return chunk;
}

ChunkHeader parse_header(std::string_view chunk) {
  if (chunk.size() < kHeaderBytes) throw FormatError("truncated inside a chunk header");
  if (!chunk.starts_with(kMagic)) throw FormatError("damaged: no chunk starts here");
  const StoredHeader stored = stored_header(chunk);
  if (stored.version > kFormatVersion) {
    throw NewerFormat("trace format version " + std::to_string(stored.version) + " is newer than version " +
                      std::to_string(kFormatVersion) + ", which this nccl-skew reads; upgrade nccl-skew");
  }
  if (stored.decoded_bytes > kMaxChunkBytes || stored.stored_bytes > ZSTD_compressBound(kMaxChunkBytes)) {
    throw FormatError("damaged: a chunk claims more than the limit of 4 MiB");
  }
  return {static_cast<Section>(stored.section),
          stored.stream,
          stored.number,
          {stored.begin},
          {stored.end},
          stored.decoded_bytes,
          stored.stored_bytes,
          stored.version};
}

ChunkHeader verify(std::string_view chunk) {
  const ChunkHeader header = parse_header(chunk);
  if (chunk.size() < kHeaderBytes + header.stored_bytes) throw FormatError("truncated inside a chunk");
  chunk = chunk.substr(0, kHeaderBytes + header.stored_bytes);
  if (checksum_of(chunk) != stored_header(chunk).checksum) throw FormatError("damaged: a chunk fails its checksum");
  return header;
}

std::string unpack(std::string_view chunk) {
  const ChunkHeader header = verify(chunk);
  thread_local const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::string records(header.decoded_bytes, '\0');
  const std::size_t size =
      ZSTD_decompressDCtx(context.get(), records.data(), records.size(), &chunk[kHeaderBytes], header.stored_bytes);
  if (size != records.size()) throw FormatError("damaged: a chunk does not decompress");
  return records;
}

}  // namespace nccl_skew::trace
