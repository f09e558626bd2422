#include "bundle.h"

#include <fmt/core.h>

#include <deque>
#include <fstream>

#include "nccl_skew/file.h"
#include "nccl_skew/trace/codec.h"
#include "terminal/temporary.h"
#include "text/text_file.h"
#include "util/error.h"

namespace nccl_skew {

namespace {

constexpr std::size_t kMostBytes = std::size_t{1} << 30;
constexpr std::size_t kMostTraces = 1 << 18;
// A reader leaves out a second at each cut, and clock evidence lies around an operation.
constexpr Nanos kMargin = 2 * kSecond;

// Cuts one process's trace. Records are written anew, so nothing goes along that a report would not show.
class Cutter {
 public:
  Cutter(const Identity& identity, const ProcessFiles& files) : identity_(identity), files_(files) {}

  // Its identities, and then the chunks of that time.
  std::string cut(RawTime begin, RawTime end) {
    std::string body;
    for (const Part& part : files_.detail) {
      if (part.end() < begin || part.first.begin > end) continue;
      const std::uint64_t offset = seek(part.body, [&](const SeekPoint& point) { return point.header.end >= begin; });
      ChunkCursor cursor(part.body.path, part.first.end >= begin ? part.body.begin : offset);
      for (const trace::ChunkHeader* next = nullptr; (next = cursor.peek()) != nullptr && next->begin <= end;) {
        const trace::ChunkHeader header = *next;
        trace::RecordEncoder records;
        if (header.section == trace::Section::kIdentity) {
          cursor.skip();
        } else if (cursor.read([&](const trace::Record& record) { records.add(record); })) {
          body += packer_.pack(header, records.bytes());
        }
      }
    }
    return body.empty() ? "" : identities() + body;
  }

 private:
  std::string identities() {
    std::string bytes;
    trace::RecordEncoder records;
    std::uint64_t number = 0;
    const auto seal = [&] {
      bytes += packer_.pack({trace::Section::kIdentity, identity_.stream, number++, files_.born, files_.born},
                            records.bytes());
      records.clear();
    };
    const auto add = [&](const trace::Record& record) {
      if (records.bytes().size() > trace::kMaxChunkBytes / 2) seal();
      records.add(record);
    };
    add(identity_.process);
    for (const auto& [index, gpu] : identity_.gpus) add(gpu);
    for (const auto& [index, made] : identity_.communicators) {
      if (index < Identity::kFormingIndex) {
        add(made);
      } else {
        add(trace::Rendezvous{index, made.id, made.rank, made.size, made.gpu, made.created, made.created_utc,
                              value_at(identity_.gave_up, index).value_or(RawTime{})});
      }
    }
    std::ranges::for_each(files_.remarks, add);
    seal();
    return bytes;
  }

  const Identity& identity_;
  const ProcessFiles& files_;
  trace::ChunkPacker packer_;
};

struct Unpacked {
  TemporaryFolder folder;
  std::deque<Temporary> files;

  void add(const std::string& bundle) {
    const std::string bytes = TextFile(bundle).read_all(kMostBytes);
    for (std::string_view rest = std::string_view(bytes).substr(kBundleMagic.size()); !rest.empty();) {
      std::uint64_t size = 0;
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&size), sizeof size));
      if (size == 0 || size > rest.size()) throw Error("the bundle is cut short or damaged");
      if (files.size() == kMostTraces) throw Error("it has more than the limit of 262,144 traces");
      const std::string& path = files.emplace_back(fmt::format("{}/{}", folder.path(), files.size()), ".skew").path();
      if (!(std::ofstream(path, std::ios::binary) << rest.substr(0, size) << std::flush)) throw cannot("unpack", "it");
      rest.remove_prefix(size);
    }
  }
};

}  // namespace

// Each trace's own end goes along, or the cut would look like the death of its process.
void cut_bundle(std::ostream& out, const RecordedJob& job, const TraceIndex& traces, Stretch time) {
  out << kBundleMagic;
  for (const Stream& stream : job.streams) {
    const ProcessFiles& files = traces.streams.at(stream.id);
    if (files.detail.empty()) continue;
    Cutter cutter(*std::ranges::lower_bound(traces.identities, stream.id, {}, &Identity::stream), files);
    const RawTime origin = job.job.hosts[stream.host].origin;
    const RawTime last = files.detail.back().end();
    const RawTime end = origin + time.end + kMargin;
    const bool to_last = last - end < 3 * kMargin;
    for (const std::string& trace : {cutter.cut(std::min(origin + time.begin, last) - kMargin, to_last ? last : end),
                                     to_last ? "" : cutter.cut(last - kSecond / 2, last)}) {
      const std::uint64_t size = trace.size();
      if (size > 0) out.write(reinterpret_cast<const char*>(&size), sizeof size) << trace;
    }
  }
}

std::shared_ptr<void> unpack_bundles(std::vector<InputFile>& files) {
  if (std::ranges::count(files, FileKind::kBundle, &InputFile::kind) != std::ssize(files)) return nullptr;
  auto unpacked = std::make_shared<Unpacked>();
  for (const InputFile& bundle : std::exchange(files, {})) {
    naming(bundle.path, [&] { unpacked->add(bundle.path); });
  }
  for (const Temporary& file : unpacked->files) files.push_back({file.path(), FileKind::kTrace, false});
  return unpacked;
}

}  // namespace nccl_skew
