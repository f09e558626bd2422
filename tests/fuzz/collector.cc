// What a client that has the key can make the collector store: any records, in chunks of any order, across
// reconnections.
#include <unistd.h>

#include "collect/store/store.h"
#include "fuzz.h"
#include "nccl_skew/trace/codec.h"
#include "sources/chunks/chunk_cursor.h"
#include "sources/records/catalog.h"

FUZZ_TARGET {
  using namespace nccl_skew;
  namespace fs = std::filesystem;
  const fs::path folder = "/dev/shm/nccl-skew-fuzz-" + std::to_string(getpid());
  fs::create_directory(folder);
  {
    collect::Store store(folder, {});
    std::optional<collect::StoredStream> stream;
    static trace::ChunkPacker packer;
    while (!input.empty()) {
      const std::uint8_t action = input.byte();
      if (!stream || action % 8 == 0) {
        const std::uint64_t before = stream && stream->id() == action / 128U ? stream->next() : 0;
        stream.emplace(store, action / 128U);
        fuzz::require(stream->next() >= before, "what was stored stays stored");
      }
      trace::RecordEncoder named;
      if ((action & 8) != 0) named.add(trace::Process{.host = std::string(input.piece())});
      const std::uint8_t place = input.byte();
      if ((action & 16) != 0) named.add(trace::Communicator{place / 64U, place / 32U, "", place % 4, place / 4 % 8});
      if ((action & 32) != 0) named.add(trace::Rendezvous{place / 64U, place / 32U, place % 4, place / 4 % 8});
      const trace::ChunkHeader header{static_cast<trace::Section>(action % 4), stream->id(),
                                      stream->next() + action / 4 % 2};
      try {
        stream->append(packer.pack(header, std::string(named.bytes()).append(input.piece())));
      } catch (const trace::FormatError&) {  // NOLINT(bugprone-empty-catch): the one way to refuse
      }
    }
  }
  std::vector<Identity> identities;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().extension() != ".skew") continue;
    fuzz::require(entry.path().parent_path().parent_path() == folder, "a trace is in its job's folder");
    Identity& identity = identities.emplace_back();
    for (ChunkCursor cursor(entry.path()); cursor.peek() != nullptr;) {
      cursor.read([&](const trace::Record& record) {
        if (Identity::size_claimed(record) < 1000) identity.take(record);
      });
    }
  }
  for (const RecordedJob& recorded : catalog_jobs(identities))
    fuzz::require(!recorded.job.ranks.empty() && !recorded.job.communicators.empty(), "a job has ranks");
  fs::remove_all(folder);
}
