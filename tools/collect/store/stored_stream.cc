#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "nccl_skew/trace/codec.h"
#include "sources/records/records.h"
#include "store.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::collect {
namespace {

namespace fs = std::filesystem;
using trace::ChunkHeader;
using trace::FormatError;

constexpr const char* kStarting = "starting-";

// A client's words only ever fill in a name: no dot or slash survives.
std::string tame(std::string_view text) {
  std::string name(text.substr(0, 64));
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || (std::isalnum(c) == 0 && c != '-'); }, '_');
  return name.empty() ? "_" : name;
}

std::string stem_for(const fs::path& directory, std::uint64_t stream, std::span<const std::string> chunks) {
  Identity identity;
  bool named = false;
  for (const std::string& chunk : chunks)
    trace::decode_chunk(chunk, [&](const trace::Record& record) {
      named = named || std::holds_alternative<trace::Process>(record);
      identity.take(record);
    });
  if (!named) throw FormatError("the stream does not start by naming its process");
  std::string job = identity.process.job;
  if (job.empty() && !identity.communicators.empty()) {
    const auto& [index, first] = *identity.communicators.begin();
    job = (index >= Identity::kFormingIndex ? kStarting : "") + format_id(first.id).substr(0, 8);
  }
  return directory / fmt::format("{}{}/{}.{}.{:016x}", Store::kJobPrefix, tame(job), tame(identity.process.host),
                                 identity.process.pid, stream);
}

std::string path_of(const std::string& stem, std::uint64_t part) {
  return fmt::format("{}{}{}", stem, part == 0 ? "" : fmt::format(".{}", part), Store::kExtension);
}

std::string read_at(int file, std::size_t size, std::uint64_t offset) {
  std::string bytes(size, '\0');
  const ssize_t got = pread(file, bytes.data(), size, static_cast<off_t>(offset));
  if (got < 0) throw cannot("read", "a stored trace");
  bytes.resize(static_cast<std::size_t>(got));
  return bytes;
}

std::string gap_before(const ChunkHeader& header, std::uint64_t first_missing) {
  trace::RecordEncoder records;
  records.add(trace::StreamGap{header.number - first_missing});
  return trace::ChunkPacker().pack(
      {trace::StreamGap::kType.section, header.stream, first_missing, header.end, header.end}, records.bytes());
}

}  // namespace

StoredStream::StoredStream(Store& store, std::uint64_t id) : store_(store), id_(id) {
  if (const auto last = store.last_parts_.find(id); last != store.last_parts_.end()) {
    stem_ = last->second.stem;
    // A power cut may leave a new part with nothing but the identities that it repeats, or less.
    if (const std::uint64_t part = last->second.number; !resume(part) && part > 0) {
      const std::uint64_t reached = next_;
      resume(part - 1);
      if (next_ >= reached && unlink(path_of(stem_, part).c_str()) == 0) {
        --last->second.number;
      } else {
        resume(part);
      }
    }
  }
  store.open_[id] = this;
}

StoredStream::~StoredStream() { store_.open_.erase(id_); }

// What was written since the last sync may be cut or have holes. It was never acknowledged, and will come again.
bool StoredStream::resume(std::uint64_t part) {
  part_ = part;
  size_ = next_ = identity_bytes_ = 0;
  identities_.clear();
  file_.reset();
  const std::string path = path_of(stem_, part_);
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  struct stat status {};
  if (!file && errno == ENOENT) return false;
  if (!file || fstat(file.get(), &status) != 0) throw cannot("open", path);
  const auto end = static_cast<std::uint64_t>(status.st_size);
  bool more_than_identities = false;
  std::uint64_t reach = 0;
  try {
    while (end - size_ >= trace::kHeaderBytes) {
      const ChunkHeader header = trace::parse_header(read_at(file.get(), trace::kHeaderBytes, size_));
      const std::size_t length = trace::kHeaderBytes + header.stored_bytes;
      reach = size_ + length;
      if (reach > end) break;
      const bool identity = header.section == trace::Section::kIdentity;
      if (identity || end - reach <= kMaxUnsyncedBytes) {
        const std::string chunk = read_at(file.get(), length, size_);
        trace::verify(chunk);
        keep_if_identity(header, chunk);
      }
      more_than_identities = more_than_identities || !identity;
      size_ = reach;
      next_ = header.number + 1;
    }
  } catch (const FormatError&) {
    if (end - reach > kMaxUnsyncedBytes) return true;  // older damage is the reader's to report, and a new part begins
  }
  if (size_ < end && ftruncate(file.get(), static_cast<off_t>(size_)) != 0) throw cannot("repair", path);
  file_ = std::make_shared<FileDescriptor>(std::move(file));
  unsynced_ = {file_, size_, fs::path(path).parent_path()};  // the collector that wrote it may have been killed
  return more_than_identities;
}

void StoredStream::keep_if_identity(const ChunkHeader& header, std::string_view chunk) {
  if (header.section != trace::Section::kIdentity || identity_bytes_ + chunk.size() > kMaxIdentityBytes) return;
  identity_bytes_ += chunk.size();
  identities_.emplace_back(chunk);
}

// A part appears whole with its first new chunk, or `resume` would take the repeated identities for the stream's end.
void StoredStream::start_part(std::string_view bytes) {
  std::uint64_t part = store_.last_parts_.contains(id_) ? part_ + 1 : 0;
  // The folder's last listing may have failed, and nobody else writes here.
  for (struct stat status{}; lstat(path_of(stem_, part).c_str(), &status) == 0;) ++part;
  if (errno != ENOENT) throw cannot("create", path_of(stem_, part));
  const fs::path path = path_of(stem_, part);
  const fs::path draft = store_.directory_ / ".draft";
  std::string content;
  for (const std::string& identity : identities_) content += identity;
  content += bytes;
  if (mkdir(path.parent_path().c_str(), 0777) != 0 && errno != EEXIST)
    throw cannot("create", path.parent_path().string());
  unlink(draft.c_str());
  FileDescriptor file(open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) throw cannot("create", draft.string());
  if (const int error = write_at(file.get(), content, 0)) throw cannot("write", draft.string(), error);
  if (rename(draft.c_str(), path.c_str()) != 0) throw cannot("create", path.string());
  file_ = std::make_shared<FileDescriptor>(std::move(file));
  unsynced_ = {file_, 0, path.parent_path()};
  part_ = part;
  size_ = content.size();
  store_.counts_.stored_bytes += size_;
  store_.last_parts_[id_] = {stem_, part_};
}

// With no scheduler's name a job is called after its first communicator, which a rank that waits for it cannot know.
void StoredStream::join_job() {
  const fs::path folder = fs::path(stem_).parent_path();
  if (part_ > 0 || !folder.filename().string().starts_with(std::string(Store::kJobPrefix) + kStarting)) return;
  std::string stem;
  try {
    stem = stem_for(store_.directory_, id_, identities_);
  } catch (const FormatError&) {
    return;
  }
  const fs::path home = fs::path(stem).parent_path();
  mkdir(home.c_str(), 0777);
  if (access(path_of(stem, 0).c_str(), F_OK) == 0 || rename(path_of(stem_, 0).c_str(), path_of(stem, 0).c_str()) != 0)
    return;
  rmdir(folder.c_str());
  stem_ = store_.last_parts_[id_].stem = stem;
  if (unsynced_) unsynced_->folder = home;
}

std::optional<ChunkHeader> StoredStream::append(std::string_view chunk) {
  const ChunkHeader header = trace::parse_header(chunk);
  if (header.stream != id_) throw FormatError("a chunk belongs to another stream");
  if (chunk.size() != trace::kHeaderBytes + header.stored_bytes) throw FormatError("a chunk has the wrong size");
  if (header.number >> 48 != 0) throw FormatError("a chunk's number is beyond 2^48");
  if (header.number < next_) {
    ++store_.counts_.repeated_chunks;
    return std::nullopt;
  }
  trace::verify(chunk);
  if (stem_.empty()) stem_ = stem_for(store_.directory_, id_, std::array{std::string(chunk)});

  const std::string bytes = (header.number > next_ ? gap_before(header, next_) : "").append(chunk);
  // Only the last part is looked at after a power cut, so the one before must be on the disk.
  if (!file_ || (!unsynced_ && size_ >= identity_bytes_ + store_.part_bytes())) {
    start_part(bytes);
  } else if (const int error = write_at(file_->get(), bytes, size_)) {
    std::ignore = ftruncate(file_->get(), static_cast<off_t>(size_));
    throw cannot("write", path_of(stem_, part_), error);
  } else {
    if (!unsynced_) unsynced_ = {file_, size_};
    size_ += bytes.size();
    store_.counts_.stored_bytes += bytes.size();
  }
  keep_if_identity(header, chunk);
  if (header.section == trace::Section::kIdentity) join_job();
  ++store_.counts_.chunks;
  store_.counts_.received_bytes += chunk.size();
  store_.counts_.lost_chunks += header.number - next_;
  next_ = header.number + 1;
  return header;
}

}  // namespace nccl_skew::collect
