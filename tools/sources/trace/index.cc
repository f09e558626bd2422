#include "index.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "nccl_skew/trace/rotation.h"
#include "parallel/threads.h"
#include "util/progress.h"

namespace nccl_skew {
namespace {

// Of one process's files.
class Indexer {
 public:
  Identity identity;
  ProcessFiles process_files;

  void add(const std::string& path) {
    process_files.paths.push_back(path);
    ChunkCursor cursor(path);
    const trace::ChunkHeader* header = cursor.peek();
    if (header == nullptr) return;
    const RawTime started = header->end;
    std::uint64_t identities = 0;
    for (; header != nullptr && header->section == trace::Section::kIdentity; header = cursor.peek(), ++identities)
      take_identity(cursor);
    if (cursor.damaged() > 0) process_files.damage = cursor.damage();
    process_files.skipped[Skip::kDamagedChunks] += cursor.damaged();
    if (header == nullptr) return;
    if (header->number == trace::kSummaryChunk && identities > 0)
      return process_files.summaries.push_back({path, cursor.offset()});

    std::error_code error;
    const std::uint64_t size = std::filesystem::file_size(path, error);
    const Extent body{path, cursor.offset(), error ? 0 : size};
    const bool from_start = header->number <= identities || (identities > 0 && header->begin - started < kSecond);
    const Part& part = process_files.detail.emplace_back(Part{body, *header, last_seek_point(body), from_start});
    const auto first = part.last ? first_seek_point(body) : std::nullopt;
    for (const Extent& extent : first&& part.last ? find_identities(body, *first, *part.last) : std::vector{body}) {
      ChunkCursor within(path, extent.begin, extent.end);
      while (const trace::ChunkHeader* next = within.peek())
        next->section == trace::Section::kIdentity ? take_identity(within) : within.skip();
    }
  }

  void finish() {
    if (identity.communicators.empty()) return;
    process_files.born = identity.communicators.begin()->second.created;
    process_files.born_utc = identity.communicators.begin()->second.created_utc;
    drop_copies(process_files.detail);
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
      if (process_files.remarks.size() < kMaxRemarks) return process_files.remarks.push_back(std::move(record));
      ++process_files.skipped[Skip::kOverLimit];
    });
    process_files.skipped[Skip::kUnknownRecords] += cursor.unknown() - unknown;
    if (sound) chunks_.insert(number);
  }

  // Of two copies of a trace, the longer is kept.
  static void drop_copies(std::vector<Part>& all) {
    std::ranges::stable_sort(all, [](const Part& a, const Part& b) {
      return std::pair(a.first.number, b.body.end) < std::pair(b.first.number, a.body.end);
    });
    std::optional<std::uint64_t> reached;
    std::vector<Part> kept;
    for (Part& part : all) {
      const std::uint64_t last = part.last ? part.last->header.number : part.first.number;
      if (reached && last <= *reached) continue;
      reached = last;
      kept.push_back(std::move(part));
    }
    all = std::move(kept);
  }

  std::set<std::uint64_t> chunks_;  // of identities, which every part repeats
};

}  // namespace

TraceIndex index_traces(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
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
  std::vector<Indexer> indexers(processes.size());
  parallel_reads(processes.size(), [&](std::size_t process) {
    indexers[process].identity.stream = processes[process].first;
    for (const std::size_t i : processes[process].second) indexers[process].add(files[i].path);
    indexers[process].finish();
    g_progress.done += processes[process].second.size();
  });
  TraceIndex traces;
  for (std::size_t process = 0; process < processes.size(); ++process) {
    Indexer& indexer = indexers[process];
    if (indexer.identity.communicators.empty()) {
      const std::size_t last = processes[process].second.back();
      const std::string& damage = indexer.process_files.damage;
      faults[last] = damage.empty() ? files[last].path + ": the trace names no communicator" : damage;
      continue;
    }
    traces.streams[indexer.identity.stream] = std::move(indexer.process_files);
    traces.identities.push_back(std::move(indexer.identity));
  }
  std::ranges::copy_if(faults, std::back_inserter(problems), [](const std::string& fault) { return !fault.empty(); });
  return traces;
}

}  // namespace nccl_skew
