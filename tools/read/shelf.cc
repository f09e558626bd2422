#include "read/shelf.h"

#include <filesystem>
#include <set>

#include "nccl_skew/trace/rotation.h"

namespace nccl_skew {
namespace {

class Shelver {
 public:
  void add(const std::string& path, std::vector<std::string>& problems) {
    ChunkCursor cursor(path);
    const trace::ChunkHeader* header = cursor.peek();
    if (header == nullptr)
      return problems.push_back(cursor.damage().empty() ? path + ": the file is empty" : cursor.damage());
    Process& process = processes_[header->stream];
    if (process.identity.stream == 0) process.order = processes_.size();
    process.identity.stream = header->stream;
    process.path = path;
    const RawTime started = header->end;
    std::uint64_t identities = 0;
    for (; header != nullptr && header->section == trace::Section::kIdentity; header = cursor.peek(), ++identities)
      take_identity(cursor, process);
    if (header == nullptr) {
      if (!cursor.damage().empty()) process.volumes.damage = cursor.damage();
      return;
    }
    if (header->number == trace::kSummaryChunk && identities > 0)
      return process.volumes.summaries.push_back({path, cursor.offset()});

    std::error_code error;
    const std::uint64_t size = std::filesystem::file_size(path, error);
    const Extent body{path, cursor.offset(), error ? 0 : size};
    const bool from_start = header->number <= identities || (identities > 0 && header->begin - started < kSecond);
    const Volume& volume = process.volumes.detail.emplace_back(Volume{body, *header, last_landmark(body), from_start});
    const auto first = volume.last ? first_landmark(body) : std::nullopt;
    for (const Extent& extent : first&& volume.last ? find_identities(body, *first, *volume.last) : std::vector{body}) {
      ChunkCursor within(path, extent.begin, extent.end);
      while (const trace::ChunkHeader* next = within.peek())
        next->section == trace::Section::kIdentity ? take_identity(within, process) : within.skip();
      if (!within.damage().empty() && extent.end < body.end) process.volumes.damage = within.damage();
    }
  }

  Shelf finish(std::vector<std::string>& problems) {
    std::map<std::size_t, Process*> in_order;
    for (auto& [stream, process] : processes_) in_order[process.order] = &process;
    Shelf shelf;
    for (const auto& [order, process] : in_order) {
      Volumes& volumes = process->volumes;
      if (process->identity.communicators.empty()) {
        problems.push_back(volumes.damage.empty() ? process->path + ": the trace names no communicator"
                                                  : volumes.damage);
        continue;
      }
      volumes.born = process->identity.communicators.begin()->second.created;
      volumes.born_utc = process->identity.communicators.begin()->second.created_utc;
      drop_copies(volumes.detail);
      shelf.streams[process->identity.stream] = std::move(volumes);
      shelf.identities.push_back(std::move(process->identity));
    }
    return shelf;
  }

 private:
  struct Process {
    std::size_t order = 0;
    std::string path;
    Identity identity;
    Volumes volumes;
    std::set<std::uint64_t> chunks;  // of identities, which every part repeats
  };

  static void take_identity(ChunkCursor& cursor, Process& process) {
    constexpr std::size_t kMaxRemarks = 4096;
    const std::uint64_t number = cursor.peek()->number;
    if (process.chunks.contains(number)) return cursor.skip();
    cursor.read([&](trace::Record& record) {
      process.identity.take(record);
      const bool named = std::holds_alternative<trace::Process>(record) || std::holds_alternative<trace::Gpu>(record) ||
                         std::holds_alternative<trace::Communicator>(record);
      if (!named && process.volumes.remarks.size() < kMaxRemarks) process.volumes.remarks.push_back(std::move(record));
    });
    if (cursor.damage().empty()) process.chunks.insert(number);
  }

  // Of two copies of a trace, the longer is kept.
  static void drop_copies(std::vector<Volume>& volumes) {
    std::stable_sort(volumes.begin(), volumes.end(), [](const Volume& a, const Volume& b) {
      return std::pair(a.first.number, b.body.end) < std::pair(b.first.number, a.body.end);
    });
    std::optional<std::uint64_t> reached;
    std::vector<Volume> kept;
    for (Volume& volume : volumes) {
      const std::uint64_t last = volume.last ? volume.last->header.number : volume.first.number;
      if (reached && last <= *reached) continue;
      reached = last;
      kept.push_back(std::move(volume));
    }
    volumes = std::move(kept);
  }

  std::map<std::uint64_t, Process> processes_;  // by stream
};

}  // namespace

Shelf shelve(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  Shelver shelver;
  for (const InputFile& file : files) {
    if (file.kind == FileKind::kTrace) shelver.add(file.path, problems);
  }
  return shelver.finish(problems);
}

}  // namespace nccl_skew
