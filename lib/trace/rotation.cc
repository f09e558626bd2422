#include "nccl_skew/trace/rotation.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <tuple>
#include <utility>

#include "nccl_skew/number.h"
#include "nccl_skew/trace/codec.h"

namespace nccl_skew::trace {
namespace {

constexpr std::size_t kParts = 6;
constexpr std::size_t kStalls = 6;
constexpr Nanos kAroundStall = 15 * kSecond;
constexpr std::size_t kMaxSummaries = 4096;
constexpr std::uint64_t kSummaryBytes = 96;  // the most that one takes

[[noreturn]] void fail(const char* action, const std::string& path) {
  const std::string cause = error_text(errno);
  throw std::runtime_error(std::string("cannot ") + action + " " + path + ": " + cause);
}

void write_all(const FileDescriptor& file, const std::string& path, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail("write", path);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

FileDescriptor create(const std::string& path, std::string_view bytes) {
  FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) fail("create", path);
  write_all(file, path, bytes);
  return file;
}

Summary joined(Summary first, const Summary& next) {
  first.end = next.end;
  first.operations += next.operations;
  first.bytes += next.bytes;
  first.busy_ns = wrapping_add(first.busy_ns, next.busy_ns);
  if (next.stall_ns > first.stall_ns) {
    first.stall_ns = next.stall_ns;
    first.stall_end = next.stall_end;
  }
  return first;
}

void join_or_add(std::vector<Summary>& summaries, const Summary& next, Nanos span) {
  if (!summaries.empty() && next.end - summaries.back().begin <= span) {
    summaries.back() = joined(summaries.back(), next);
  } else {
    summaries.push_back(next);
  }
}

}  // namespace

std::optional<std::uint64_t> parse_size_limit(std::string_view text) {
  const auto taken = take_number<std::uint64_t>(text);
  std::uint64_t number = taken.value_or(0);
  std::string unit(text);
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const std::size_t power = unit.empty() ? 0 : std::string_view("KMGT").find(unit[0]) + 1;
  const bool known =
      unit.empty() || (power > 0 && (unit.size() == 1 || unit.substr(1) == "B" || unit.substr(1) == "IB"));
  if (!taken || !known || number > (UINT64_MAX >> 10 * power)) return std::nullopt;
  number <<= 10 * power;
  return number == 0 || number >= Rotation::kLeastBytes ? std::optional(number) : std::nullopt;
}

Rotation::Rotation(std::string stem, FileDescriptor first, std::uint64_t limit)
    : stem_(std::move(stem)), limit_(limit), file_(std::move(first)), parts_{{stem_ + ".skew"}} {}

void Rotation::append(std::string_view chunk) {
  if (limit_ == 0) return write_all(file_, parts_.back().path, chunk);
  const ChunkHeader header = parse_header(chunk);
  stream_ = header.stream;
  if (parts_.back().bytes + chunk.size() > limit_ / 8 && !parts_.back().marks.empty()) start_part();
  Part& part = parts_.back();
  write_all(file_, part.path, chunk);
  constexpr Nanos kMostMarks = 4096;  // closely spaced; an idle process takes days to fill a part
  const Nanos spacing = kSecond * (1 + std::ssize(part.marks) / kMostMarks);
  if (part.marks.empty() || header.end - part.marks.back().time >= spacing)
    part.marks.push_back({header.end, part.bytes});
  part.bytes += chunk.size();
  part.end = header.end;

  if (header.section == Section::kIdentity) keep_identity(chunk);
  if (header.section != Section::kClocks) return;
  decode_chunk(chunk, [this](const Record& record) {
    if (const auto* summary = std::get_if<Summary>(&record)) {
      keep_summary(*summary);
      keep_stall(*summary);
    }
  });
}

// A job may make communicators without end. Those that matter are its first and its newest.
void Rotation::keep_identity(std::string_view chunk) {
  const std::size_t room = std::min<std::uint64_t>(limit_ / 128, 128 << 10);
  if (first_identities_.empty() || (later_identities_.empty() && first_identities_.size() + chunk.size() <= room)) {
    first_identities_ += chunk;
    return;
  }
  later_bytes_ += later_identities_.emplace_back(chunk).size();
  for (; later_bytes_ > room && later_identities_.size() > 1; later_identities_.pop_front())
    later_bytes_ -= later_identities_.front().size();
}

std::string Rotation::identities() const {
  std::string bytes = first_identities_;
  for (const std::string& chunk : later_identities_) bytes += chunk;
  return bytes;
}

void Rotation::keep_summary(const Summary& summary) {
  join_or_add(summaries_[summary.gpu], summary, summary_span_);
  const std::size_t most = std::min<std::uint64_t>(limit_ / 32 / kSummaryBytes, kMaxSummaries) / summaries_.size();
  if (summaries_[summary.gpu].size() <= most) return;
  summary_span_ = std::clamp(2 * summary_span_, 30 * kSecond, 1'000'000 * kSecond);
  for (auto& [gpu, all] : summaries_) {
    for (const Summary& one : std::exchange(all, {})) join_or_add(all, one, summary_span_);
  }
}

// Every rank sees a stall as about the same gap, so all keep the same ones with no word between them. Three of one
// length are enough, so that checkpoints do not crowd out the rest.
void Rotation::keep_stall(const Summary& summary) {
  const Stall stall{summary.stall_ns, summary.stall_end};
  const auto same = [&](const Stall& other) {
    return std::abs(other.end - stall.end) < kSecond && other.length > stall.length / 2;
  };
  const auto alike = [&](const Stall& other) { return std::abs(other.length - stall.length) < stall.length / 10; };
  if (stall.length <= 0 || std::any_of(stalls_.begin(), stalls_.end(), same) ||
      std::count_if(stalls_.begin(), stalls_.end(), alike) >= 3)
    return;
  stalls_.insert(std::find_if(stalls_.begin(), stalls_.end(), [&](const Stall& s) { return s.length < stall.length; }),
                 stall);
  if (stalls_.size() <= kStalls) return;
  if (!stalls_.back().path.empty()) unlink(stalls_.back().path.c_str());
  stalls_.pop_back();
}

void Rotation::start_part() {
  if (parts_.size() == kParts) drop_oldest_part();
  const std::string path = stem_ + "." + std::to_string(parts_made_++) + ".skew";
  const std::string head = identities();
  file_ = create(path, head);
  parts_.push_back({path, head.size()});
}

// Gives the new file's path. Empty if it would take more than its share, or if somebody has deleted a part.
std::string Rotation::write_excerpt(RawTime begin, RawTime end) {
  const std::string head = identities();
  std::uint64_t bytes = head.size();
  std::vector<std::tuple<std::string, std::uint64_t, std::uint64_t>> pieces;  // a part, from and to
  for (const Part& part : parts_) {
    if (part.marks.empty() || part.end < begin || part.marks.front().time > end) continue;
    const auto after = [&](RawTime time) {
      return std::partition_point(part.marks.begin(), part.marks.end(), [&](const Mark& m) { return m.time <= time; });
    };
    const std::uint64_t from = (after(begin) == part.marks.begin() ? part.marks.front() : after(begin)[-1]).offset;
    const std::uint64_t to = after(end) == part.marks.end() ? part.bytes : after(end)->offset;
    pieces.emplace_back(part.path, from, to);
    bytes += to - from;
  }
  if (bytes > limit_ / 32) return {};
  std::string path = stem_ + ".stall" + std::to_string(++excerpts_made_) + ".skew";
  const FileDescriptor file = create(path, head);
  std::string buffer(std::size_t{256} << 10, '\0');
  for (auto [part, from, to] : pieces) {
    const FileDescriptor source(open(part.c_str(), O_RDONLY | O_CLOEXEC));
    while (from < to) {
      const ssize_t got = pread(source.get(), buffer.data(), std::min<std::uint64_t>(buffer.size(), to - from),
                                static_cast<off_t>(from));
      if (got <= 0) {
        unlink(path.c_str());
        return {};
      }
      write_all(file, path, {buffer.data(), static_cast<std::size_t>(got)});
      from += static_cast<std::uint64_t>(got);
    }
  }
  return path;
}

std::string Rotation::summary_chunks(RawTime until) const {
  std::string bytes;
  ChunkPacker packer;
  for (const auto& [gpu, all] : summaries_) {
    RecordEncoder records;
    for (const Summary& summary : all) {
      if (summary.begin <= until) records.add(summary);
    }
    bytes +=
        packer.pack({Section::kClocks, stream_, kSummaryChunk, all.front().begin, all.front().begin}, records.bytes());
  }
  return bytes;
}

void Rotation::drop_oldest_part() {
  const Part& oldest = parts_.front();
  for (Stall& stall : stalls_) {
    const RawTime begin = stall.end - stall.length;
    if (begin - kAroundStall > oldest.end || std::exchange(stall.settled, true)) continue;
    for (Nanos around = kAroundStall; around > kSecond && stall.path.empty(); around /= 2)
      stall.path = write_excerpt(begin - around, stall.end + around);
  }
  if (!summaries_.empty()) {
    const std::string path = stem_ + ".summary.skew";
    create(path + ".new", identities() + summary_chunks(oldest.end));
    if (std::rename((path + ".new").c_str(), path.c_str()) != 0) fail("replace", path);
  }
  unlink(oldest.path.c_str());
  parts_.pop_front();
}

}  // namespace nccl_skew::trace
