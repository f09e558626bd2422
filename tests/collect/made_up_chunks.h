#pragma once

#include "nccl_skew/trace/chunk.h"
#include "nccl_skew/trace/codec.h"

namespace nccl_skew::live {

using trace::Section;

inline constexpr std::uint64_t kStream = 0xabc;

inline std::string chunk_of(std::uint64_t number, const trace::Record& record, Section section, std::uint64_t stream) {
  trace::RecordEncoder records;
  records.add(record);
  return trace::ChunkPacker().pack({section, stream, number, {1}, {1}}, records.bytes());
}
inline std::string identity(const std::string& job = "j", const std::string& host = "h",
                            std::uint64_t stream = kStream) {
  return chunk_of(0, trace::Process{.host = host, .job = job}, Section::kIdentity, stream);
}
// About a kilobyte that does not compress.
inline std::string filler(std::uint64_t number, std::uint64_t stream = kStream) {
  trace::Note note;
  for (std::uint64_t state = number; note.text.size() < 1000;)
    note.text += static_cast<char>((state = state * 6364136223846793005 + 1) >> 56);
  return chunk_of(number, note, Section::kOperations, stream);
}

}  // namespace nccl_skew::live
