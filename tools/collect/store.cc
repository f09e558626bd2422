#include "collect/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <set>

#include "model/error.h"
#include "nccl_skew/trace/codec.h"
#include "read/catalog.h"

namespace nccl_skew::collect {
namespace {

namespace fs = std::filesystem;
using trace::ChunkHeader;
using trace::FormatError;

constexpr std::string_view kJobPrefix = "job-";
constexpr std::string_view kExtension = ".skew";

// A client's words only ever fill in a name: no dot or slash survives.
std::string tame(std::string_view text) {
  std::string name(text.substr(0, 64));
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c > 127 || (std::isalnum(c) == 0 && c != '-'); }, '_');
  return name.empty() ? "_" : name;
}

std::string stem_for(const fs::path& directory, std::uint64_t stream, std::string_view chunk) {
  Identity identity;
  bool named = false;
  trace::decode_chunk(chunk, [&](const trace::Record& record) {
    named = named || std::holds_alternative<trace::Process>(record);
    identity.take(record);
  });
  if (!named) throw FormatError("the stream does not start by naming its process");
  std::string job = identity.process.job;
  if (job.empty() && !identity.communicators.empty())
    job = fmt::format("{:016x}", identity.communicators.begin()->second.id).substr(0, 8);
  return directory / fmt::format("{}{}/{}.{}.{:016x}", kJobPrefix, tame(job), tame(identity.process.host),
                                 identity.process.pid, stream);
}

std::string path_of(const std::string& stem, std::uint64_t part) {
  return fmt::format("{}{}{}", stem, part == 0 ? "" : fmt::format(".{}", part), kExtension);
}

bool parse_number(std::string_view text, std::uint64_t& number, int base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size();
}

[[noreturn]] void fail(std::string_view doing, const std::string& path, int error) {
  throw Error(fmt::format("cannot {} {}: {}", doing, path, error_text(error)));
}

// 0, or why not.
int write_at(int file, std::string_view bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written == 0 ? ENOSPC : errno;
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
  return 0;
}

std::string read_at(int file, std::size_t size, std::uint64_t offset) {
  std::string bytes(size, '\0');
  const ssize_t got = pread(file, bytes.data(), size, static_cast<off_t>(offset));
  if (got < 0) throw FormatError(error_text(errno));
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
    part_ = last->second.number;
    resume();
  }
  store.open_[id] = this;
}

StoredStream::~StoredStream() { store_.open_.erase(id_); }

// A collector that was killed may have left half a chunk, which was never acknowledged and will come again.
void StoredStream::resume() {
  const std::string path = path_of(stem_, part_);
  file_ = FileDescriptor(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  struct stat status {};
  if (!file_ && errno == ENOENT) return;
  if (!file_ || fstat(file_.get(), &status) != 0) fail("open", path, errno);
  const auto end = static_cast<std::uint64_t>(status.st_size);
  try {
    while (end - size_ >= trace::kHeaderBytes) {
      const ChunkHeader header = trace::parse_header(read_at(file_.get(), trace::kHeaderBytes, size_));
      const std::size_t length = trace::kHeaderBytes + header.stored_bytes;
      if (end - size_ < length) break;
      if (header.section == trace::Section::kIdentity || size_ + length == end) {
        const std::string chunk = read_at(file_.get(), length, size_);
        trace::unpack(chunk);
        keep_if_identity(header, chunk);
      }
      size_ += length;
      next_ = header.number + 1;
    }
  } catch (const FormatError&) {
    file_ = FileDescriptor();  // other damage is left for the reader to report, and a new part begins
    return;
  }
  if (size_ < end && ftruncate(file_.get(), static_cast<off_t>(size_)) != 0) fail("repair", path, errno);
}

void StoredStream::keep_if_identity(const ChunkHeader& header, std::string_view chunk) {
  if (header.section != trace::Section::kIdentity || identity_bytes_ + chunk.size() > kMaxIdentityBytes) return;
  identity_bytes_ += chunk.size();
  identities_.emplace_back(chunk);
}

// A part appears whole with its first new chunk, or `resume` would take the repeated identities for the stream's end.
void StoredStream::start_part(std::string_view bytes) {
  const std::uint64_t part = store_.last_parts_.contains(id_) ? part_ + 1 : 0;
  const fs::path path = path_of(stem_, part);
  const fs::path draft = store_.directory_ / ".draft";
  std::string content;
  for (const std::string& identity : identities_) content += identity;
  content += bytes;
  if (mkdir(path.parent_path().c_str(), 0777) != 0 && errno != EEXIST) fail("create", path.parent_path(), errno);
  unlink(draft.c_str());
  FileDescriptor file(open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) fail("create", draft, errno);
  if (const int error = write_at(file.get(), content, 0)) fail("write", draft, error);
  if (rename(draft.c_str(), path.c_str()) != 0) fail("create", path, errno);
  file_ = std::move(file);
  part_ = part;
  size_ = content.size();
  store_.counts_.stored_bytes += size_;
  store_.last_parts_[id_] = {stem_, part_};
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
  trace::unpack(chunk);  // which refuses a damaged one
  if (stem_.empty()) stem_ = stem_for(store_.directory_, id_, chunk);

  const std::string bytes = (header.number > next_ ? gap_before(header, next_) : "").append(chunk);
  if (!file_ || size_ >= identity_bytes_ + store_.part_bytes()) {
    start_part(bytes);
  } else if (const int error = write_at(file_.get(), bytes, size_)) {
    std::ignore = ftruncate(file_.get(), static_cast<off_t>(size_));
    fail("write", path_of(stem_, part_), error);
  } else {
    size_ += bytes.size();
    store_.counts_.stored_bytes += bytes.size();
  }
  keep_if_identity(header, chunk);
  ++store_.counts_.chunks;
  store_.counts_.received_bytes += chunk.size();
  store_.counts_.lost_chunks += header.number - next_;
  next_ = header.number + 1;
  return header;
}

struct Store::File {
  fs::path path;
  std::uint64_t stream = 0;
  std::uint64_t part = 0;
  std::uint64_t bytes = 0;
  WallTime changed;
};

Store::Store(const std::string& directory, Retention retention)
    : directory_(fs::absolute(directory)), retention_(retention) {
  std::error_code error;
  fs::create_directories(directory_, error);
  if (error) fail("create", directory, error.value());
  lock_ = FileDescriptor(open((directory_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock_) fail("write in", directory, errno);
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error(fmt::format("another collector is using {}", directory));
  sweep();
}

// Open parts cannot be removed, so together they stay well within the limit.
std::uint64_t Store::part_bytes() const {
  return std::clamp<std::uint64_t>(retention_.bytes / 4 / std::max<std::size_t>(open_.size(), 1), 16 << 10, 16 << 20);
}

// Only files with the names that a collector gives, so nothing else in the folder is ever removed.
std::vector<Store::File> Store::list_files() {
  std::vector<File> files;
  last_parts_.clear();
  std::error_code error;
  for (fs::recursive_directory_iterator at(directory_, fs::directory_options::skip_permission_denied, error), end;
       !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (at.depth() > 0 || !name.starts_with(kJobPrefix)) at.disable_recursion_pending();
    const auto dots = std::count(name.begin(), name.end(), '.');
    if (at.depth() != 1 || !name.ends_with(kExtension) || (dots != 3 && dots != 4)) continue;
    File file{at->path()};
    fs::path stem = fs::path(file.path).replace_extension();
    if (dots == 4 && !parse_number(stem.extension().string().substr(1), file.part, 10)) continue;
    if (dots == 4) stem.replace_extension();
    struct stat status {};
    const std::string stream = stem.extension();
    if (stream.size() != 17 || !parse_number(stream.substr(1), file.stream, 16) ||
        lstat(file.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    file.bytes = static_cast<std::uint64_t>(status.st_size);
    file.changed = {status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec};
    Part& last = last_parts_[file.stream];
    if (file.part >= last.number) last = {stem, file.part};
    files.push_back(std::move(file));
  }
  return files;
}

void Store::sweep() {
  std::vector<File> files = list_files();
  std::set<fs::path> running;
  for (const auto& [id, stream] : open_) running.insert(fs::path(stream->stem_).parent_path());
  std::map<fs::path, WallTime> job_changed;
  counts_.stored_bytes = 0;
  for (const File& file : files) {
    WallTime& changed = job_changed[file.path.parent_path()];
    changed = std::max(changed, file.changed);
    counts_.stored_bytes += file.bytes;
  }
  const auto runs = [&](const File& file) { return running.contains(file.path.parent_path()); };
  // An ended job's files are all as old as its newest, so that it goes whole.
  for (File& file : files) {
    if (!runs(file)) file.changed = job_changed.at(file.path.parent_path());
  }
  std::sort(files.begin(), files.end(), [](const File& a, const File& b) { return a.changed < b.changed; });
  std::stable_partition(files.begin(), files.end(), std::not_fn(runs));

  const std::uint64_t goal = full() ? retention_.bytes / 10 * 9 : retention_.bytes;
  std::set<fs::path> doomed;
  for (const File& file : files) {
    const fs::path job = file.path.parent_path();
    const bool old = retention_.age && system_now() - file.changed > *retention_.age;
    const auto writer = open_.find(file.stream);
    if (writer != open_.end() && writer->second->part_ == file.part) continue;
    if (!old && counts_.stored_bytes <= goal && !doomed.contains(job)) continue;
    if (unlink(file.path.c_str()) != 0) continue;
    if (!runs(file)) doomed.insert(job);
    counts_.stored_bytes -= file.bytes;
    ++counts_.removed_files;
  }
  for (const fs::path& job : doomed) rmdir(job.c_str());
}

}  // namespace nccl_skew::collect
