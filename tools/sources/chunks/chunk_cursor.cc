#include "chunk_cursor.h"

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

// Chunks decode alone, so the walk goes on with the next that is whole.
void ChunkCursor::pass_damage(const trace::FormatError& error) {
  const std::uint64_t at = offset_++;
  header_.reset();
  bytes_.clear();
  ended_ = !find_chunk();
  recovered_ = recovered_ || !ended_;
  if (ended_) offset_ = at;
  if (damaged_++ > 0) return;
  const bool among_sound = at > 0 || !ended_;
  const bool version = dynamic_cast<const trace::NewerFormat*>(&error) != nullptr;
  first_damage_ = version && among_sound ? "damaged: a chunk has a wrong version" : error.what();
  if (among_sound) first_damage_ += fmt::format(", at byte {}", at);
}

std::string ChunkCursor::damage() const {
  if (damaged_ == 0) return "";
  return fmt::format("{}: {}{}{}", path_, first_damage_,
                     damaged_ > 1 ? fmt::format(", and at {} more", damaged_ - 1) : "",
                     recovered_    ? "; the rest is used"
                     : offset_ > 0 ? "; what comes before is used"
                                   : "");
}

bool ChunkCursor::find_chunk() {
  constexpr std::size_t kWindow = 4096;
  constexpr std::uint64_t kMostInVain = 256 << 20;  // compressed data has a lookalike in four billion bytes
  while (offset_ < end_ && searched_in_vain_ < kMostInVain) {
    std::string window;
    try {
      window = bytes_here(kWindow);
    } catch (const trace::FormatError&) {
      return false;
    }
    if (window.size() < trace::kHeaderBytes) return false;
    const std::size_t at = window.find(trace::kMagic);
    offset_ += std::min(at, window.size() - trace::kMagic.size() + 1);
    if (at == std::string::npos) continue;
    try {
      load();
      if (offset_ < end_) return true;
    } catch (const trace::FormatError&) {
      searched_in_vain_ += kWindow + bytes_.size();
      ++offset_;
    }
    header_.reset();
    bytes_.clear();
  }
  return false;
}

// No field of a header is believed before the checksum is.
void ChunkCursor::load() {
  if (bytes_.size() < trace::kHeaderBytes) bytes_ = bytes_here(trace::kHeaderBytes);
  if (bytes_.empty()) return;
  bytes_ = bytes_here(2 * trace::kHeaderBytes + trace::parse_header(bytes_).stored_bytes);
  header_ = trace::verify(bytes_);
}

const trace::ChunkHeader* ChunkCursor::peek() {
  if (!header_ && !ended_ && offset_ < end_ && guard([&] { load(); })) ended_ = !header_;
  return header_ ? &*header_ : nullptr;
}

std::string ChunkCursor::unpack() {
  if (bytes_.empty()) bytes_ = bytes_here(2 * trace::kHeaderBytes + header_->stored_bytes);
  std::string records = trace::unpack(bytes_);
  if (records.size() != header_->decoded_bytes) throw trace::FormatError("changed while it was being read");
  return records;
}

bool ChunkCursor::read(const std::function<void(trace::Record&)>& take) {
  if (!guard([&] { unknown_ += trace::decode_records(unpack(), take, header_->version); })) return false;
  skip();
  return true;
}

void ChunkCursor::park() {
  file_ = FileDescriptor();
  std::string().swap(bytes_);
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
  other.bytes_ = std::exchange(bytes_, {});
  return other;
}

void ChunkCursor::skip() {
  const std::size_t size = trace::kHeaderBytes + header_->stored_bytes;
  offset_ += size;
  bytes_.erase(0, size);
  header_.reset();
}

}  // namespace nccl_skew
