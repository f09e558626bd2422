#include "read/shelf.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "model/parallel.h"
#include "model/progress.h"
#include "nccl_skew/trace/rotation.h"

namespace nccl_skew {
namespace {

// Of one process's files.
class Shelver {
 public:
  Identity identity;
  Volumes volumes;

  void add(const std::string& path) {
    ChunkCursor cursor(path);
    const trace::ChunkHeader* header = cursor.peek();
    if (header == nullptr) return;
    const RawTime started = header->end;
    std::uint64_t identities = 0;
    for (; header != nullptr && header->section == trace::Section::kIdentity; header = cursor.peek(), ++identities)
      take_identity(cursor);
    if (cursor.damaged() > 0) volumes.damage = cursor.damage();
    volumes.skipped[Skip::kDamagedChunks] += cursor.damaged();
    if (header == nullptr) return;
    if (header->number == trace::kSummaryChunk && identities > 0)
      return volumes.summaries.push_back({path, cursor.offset()});

    std::error_code error;
    const std::uint64_t size = std::filesystem::file_size(path, error);
    const Extent body{path, cursor.offset(), error ? 0 : size};
    const bool from_start = header->number <= identities || (identities > 0 && header->begin - started < kSecond);
    const Volume& volume = volumes.detail.emplace_back(Volume{body, *header, last_landmark(body), from_start});
    const auto first = volume.last ? first_landmark(body) : std::nullopt;
    for (const Extent& extent : first&& volume.last ? find_identities(body, *first, *volume.last) : std::vector{body}) {
      ChunkCursor within(path, extent.begin, extent.end);
      while (const trace::ChunkHeader* next = within.peek())
        next->section == trace::Section::kIdentity ? take_identity(within) : within.skip();
    }
  }

  void finish() {
    if (identity.communicators.empty()) return;
    volumes.born = identity.communicators.begin()->second.created;
    volumes.born_utc = identity.communicators.begin()->second.created_utc;
    drop_copies(volumes.detail);
  }

 private:
  void take_identity(ChunkCursor& cursor) {
    constexpr std::size_t kMaxRemarks = 4096;
    const std::uint64_t number = cursor.peek()->number;
    if (chunks_.contains(number)) return cursor.skip();
    const std::uint64_t unknown = cursor.unknown();
    const bool sound = cursor.read([&](trace::Record& record) {
      identity.take(record);
      const bool named = std::holds_alternative<trace::Process>(record) || std::holds_alternative<trace::Gpu>(record) ||
                         std::holds_alternative<trace::Communicator>(record) ||
                         std::holds_alternative<trace::Rendezvous>(record);
      if (named) return;
      if (volumes.remarks.size() < kMaxRemarks) return volumes.remarks.push_back(std::move(record));
      ++volumes.skipped[Skip::kOverLimit];
    });
    volumes.skipped[Skip::kUnknownRecords] += cursor.unknown() - unknown;
    if (sound) chunks_.insert(number);
  }

  // Of two copies of a trace, the longer is kept.
  static void drop_copies(std::vector<Volume>& all) {
    std::stable_sort(all.begin(), all.end(), [](const Volume& a, const Volume& b) {
      return std::pair(a.first.number, b.body.end) < std::pair(b.first.number, a.body.end);
    });
    std::optional<std::uint64_t> reached;
    std::vector<Volume> kept;
    for (Volume& volume : all) {
      const std::uint64_t last = volume.last ? volume.last->header.number : volume.first.number;
      if (reached && last <= *reached) continue;
      reached = last;
      kept.push_back(std::move(volume));
    }
    all = std::move(kept);
  }

  std::set<std::uint64_t> chunks_;  // of identities, which every part repeats
};

}  // namespace

Shelf shelve(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  const ProgressTask task("opening", 2 * files.size());
  std::vector<std::optional<std::uint64_t>> streams(files.size());
  std::vector<std::string> faults(files.size());
  parallel_reads(files.size(), [&](std::size_t i) {
    ++g_progress.done;
    if (files[i].kind != FileKind::kTrace) return;
    ChunkCursor cursor(files[i].path);
    if (const trace::ChunkHeader* header = cursor.peek()) streams[i] = header->stream;
    cursor.read_ahead();
    if (!streams[i]) faults[i] = cursor.damage().empty() ? files[i].path + ": the file is empty" : cursor.damage();
  });
  std::map<std::uint64_t, std::vector<std::size_t>> by_stream;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (streams[i]) by_stream[*streams[i]].push_back(i);
  }

  const std::vector<std::pair<std::uint64_t, std::vector<std::size_t>>> processes(by_stream.begin(), by_stream.end());
  std::vector<Shelver> shelvers(processes.size());
  parallel_reads(processes.size(), [&](std::size_t process) {
    shelvers[process].identity.stream = processes[process].first;
    for (const std::size_t i : processes[process].second) shelvers[process].add(files[i].path);
    shelvers[process].finish();
    g_progress.done += processes[process].second.size();
  });
  Shelf shelf;
  for (std::size_t process = 0; process < processes.size(); ++process) {
    Shelver& shelver = shelvers[process];
    if (shelver.identity.communicators.empty()) {
      const std::size_t last = processes[process].second.back();
      const std::string& damage = shelver.volumes.damage;
      faults[last] = damage.empty() ? files[last].path + ": the trace names no communicator" : damage;
      continue;
    }
    shelf.streams[shelver.identity.stream] = std::move(shelver.volumes);
    shelf.identities.push_back(std::move(shelver.identity));
  }
  std::ranges::copy_if(faults, std::back_inserter(problems), [](const std::string& fault) { return !fault.empty(); });
  return shelf;
}

}  // namespace nccl_skew
