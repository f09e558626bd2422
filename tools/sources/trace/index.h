// Finds out which process each trace file is of, and which part of its run. It reads little of a file.
#pragma once

#include "model/skipped.h"
#include "parallel/transport.h"
#include "sources/chunks/chunks.h"
#include "sources/inputs/inputs.h"
#include "sources/records/records.h"

namespace nccl_skew {

struct Part {
  Extent body;  // after the identities that it begins with
  trace::ChunkHeader first;
  std::optional<SeekPoint> last;
  bool from_start = false;  // nothing but identities came before it

  RawTime end() const { return last ? last->header.end : first.end; }
};

// One process's files.
struct ProcessFiles {
  std::vector<std::string> paths;  // copies too
  std::vector<Part> detail;        // in order
  std::vector<Extent> summaries;
  std::vector<trace::Record> remarks;  // notes, and the other records that stand with the identities
  std::string damage;                  // among those
  Skipped skipped;                     // likewise
  RawTime born;                        // when it made its first communicator
  WallTime born_utc;
  Index reader = 0;  // the process that reads them
};

struct TraceIndex {
  std::vector<Identity> identities;  // by stream
  std::map<std::uint64_t, ProcessFiles> streams;

  Transport* transport = nullptr;  // if there are several readers
  std::shared_ptr<void> borrowed;  // keeps copies of other readers' files

  bool has(const ProcessFiles& process_files) const {
    return transport == nullptr || process_files.reader == transport->me();
  }
};

// Files that cannot be read at all are added to `problems`.
TraceIndex index_traces(const std::vector<InputFile>& files, std::vector<std::string>& problems);

}  // namespace nccl_skew
