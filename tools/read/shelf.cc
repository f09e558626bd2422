#include "read/shelf.h"

#include <filesystem>

#include "read/chunk_cursor.h"

namespace nccl_skew {
namespace {

std::optional<Identity> read_identity(const std::string& path, std::vector<std::string>& problems) {
  Identity identity;
  ChunkCursor cursor(path);
  while (const trace::ChunkHeader* header = cursor.peek()) {
    if (header->section != trace::Section::kIdentity) {
      cursor.skip();
      continue;
    }
    identity.stream = header->stream;
    cursor.read([&](trace::Record& record) { identity.take(record); });
  }
  if (!identity.communicators.empty()) return identity;
  problems.push_back(cursor.damage().empty() ? path + ": the trace names no communicator" : cursor.damage());
  return std::nullopt;
}

}  // namespace

// Of two copies of a trace, the longer is kept.
Shelf shelve(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  Shelf shelf;
  std::map<std::uint64_t, std::size_t> by_stream;
  for (const InputFile& file : files) {
    auto identity = file.kind == FileKind::kTrace ? read_identity(file.path, problems) : std::nullopt;
    if (!identity) continue;
    const auto [known, fresh] = by_stream.emplace(identity->stream, shelf.identities.size());
    std::string& path = shelf.paths[identity->stream];
    if (fresh) shelf.identities.emplace_back();
    if (fresh || std::filesystem::file_size(file.path) > std::filesystem::file_size(path)) {
      shelf.identities[known->second] = std::move(*identity);
      path = file.path;
    }
  }
  return shelf;
}

}  // namespace nccl_skew
