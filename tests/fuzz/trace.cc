// Chunks and records. A checksum would stop every mutation at the door, so this makes it good again.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "fuzz.h"
#include "nccl_skew/trace/chunk.h"
#include "nccl_skew/trace/codec.h"

namespace {

using namespace nccl_skew::trace;

void mend_checksum(std::string& chunk) {
  std::uint16_t version_and_section[2];
  std::memcpy(version_and_section, &chunk[4], sizeof version_and_section);
  const std::uint64_t sum =
      XXH64(&chunk[16], chunk.size() - 16, std::uint64_t{version_and_section[0]} << 16 | version_and_section[1]);
  std::memcpy(&chunk[8], &sum, sizeof sum);
}

void read_records(std::string_view bytes) {
  RecordEncoder again;
  std::size_t count = 0;
  try {
    decode_records(bytes, [&](const Record& record) {
      again.add(record);
      ++count;
    });
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch): the one way to refuse
  }
  decode_records(again.bytes(), [&](const Record& /*record*/) { --count; });
  fuzz::require(count == 0, "what was read can be written and read again");
}

}  // namespace

FUZZ_TARGET {
  static ChunkPacker packer;
  const std::uint8_t mode = input.byte();
  if (mode % 4 != 0) return read_records(input.rest());

  fuzz::Input damage(input.piece());
  const std::string_view records = input.rest();
  std::string chunk = packer.pack({}, records);
  mend_checksum(chunk);
  fuzz::require(unpack(chunk) == records, "a whole chunk gives its records");
  while (!damage.empty()) {
    const std::size_t at = damage.byte() % chunk.size();
    chunk[at] = static_cast<char>(damage.byte());
  }
  if ((mode & 4) != 0) mend_checksum(chunk);
  if ((mode & 8) != 0) chunk = chunk.substr(0, chunk.size() * (mode >> 4) / 16);
  try {
    read_records(unpack(chunk));
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch)
  }
}
