#include "read/chunk_cursor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "nccl_skew/trace/codec.h"

namespace nccl_skew {

std::string ChunkCursor::bytes_here(std::size_t size) {
  if (!file_) file_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_) throw trace::FormatError(error_text(errno));
  std::string bytes(size, '\0');
  const ssize_t got = pread(file_.get(), bytes.data(), size, static_cast<off_t>(offset_));
  if (got < 0) throw trace::FormatError(error_text(errno));
  bytes.resize(static_cast<std::size_t>(got));
  return bytes;
}

void ChunkCursor::note_damage(const char* why) {
  damage_ = offset_ == 0 ? fmt::format("{}: {}", path_, why)
                         : fmt::format("{}: {}, at byte {}; what comes before is used", path_, why, offset_);
  header_.reset();
  ended_ = true;
}

bool ChunkCursor::find_chunk() {
  constexpr std::size_t kWindow = 4096;
  constexpr int kMaxLookalikes = 64;  // compressed data has one in four billion bytes
  for (int lookalikes = 0; offset_ < end_ && lookalikes < kMaxLookalikes;) {
    try {
      const std::string bytes = bytes_here(kWindow);
      if (bytes.size() < trace::kHeaderBytes) return false;
      const std::size_t at = bytes.find(trace::kMagic);
      offset_ += std::min(at, bytes.size() - trace::kMagic.size() + 1);
      if (at == std::string::npos) continue;
      trace::unpack(
          bytes_here(trace::kHeaderBytes + trace::parse_header(bytes_here(trace::kHeaderBytes)).stored_bytes));
      return offset_ < end_;
    } catch (const trace::FormatError&) {
      ++lookalikes;
      ++offset_;
    }
  }
  return false;
}

const trace::ChunkHeader* ChunkCursor::peek() {
  if (!header_ && !ended_ && offset_ < end_) {
    try {
      const std::string bytes = following_.size() == trace::kHeaderBytes ? following_ : bytes_here(trace::kHeaderBytes);
      following_.clear();
      ended_ = bytes.empty();
      if (!ended_) header_ = trace::parse_header(bytes);
    } catch (const trace::FormatError& error) {
      note_damage(error.what());
    }
  }
  return header_ ? &*header_ : nullptr;
}

std::string ChunkCursor::unpack() {
  const std::size_t size = trace::kHeaderBytes + header_->stored_bytes;
  const std::string bytes = bytes_here(size + trace::kHeaderBytes);
  following_.assign(bytes, std::min(size, bytes.size()));
  std::string records = trace::unpack(bytes);
  if (records.size() != header_->decoded_bytes) throw trace::FormatError("changed while it was being read");
  return records;
}

void ChunkCursor::read(const std::function<void(trace::Record&)>& take) {
  if (guard([&] { trace::decode_records(unpack(), take, header_->version); })) skip();
}

// Only a few chunks, since thousands of files share the page cache.
void ChunkCursor::read_ahead() {
  constexpr std::uint64_t kLeast = 16 << 10;
  const std::uint64_t ahead = kLeast + (header_ ? header_->stored_bytes : 0);
  const std::uint64_t begin = std::max(fetched_, offset_);
  if (!file_ || begin >= std::min(offset_ + ahead, end_)) return;
  fetched_ = std::min(offset_ + ahead + kLeast, end_);
  posix_fadvise(file_.get(), static_cast<off_t>(begin), static_cast<off_t>(fetched_ - begin), POSIX_FADV_WILLNEED);
}

ChunkCursor ChunkCursor::fork() {
  ChunkCursor other(path_, offset_, end_);
  other.file_ = std::move(file_);
  other.header_ = header_;
  other.following_ = following_;
  return other;
}

void ChunkCursor::skip() {
  offset_ += trace::kHeaderBytes + header_->stored_bytes;
  header_.reset();
}

}  // namespace nccl_skew
