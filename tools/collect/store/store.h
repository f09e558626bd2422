// The collector's folder: DIR/job-NAME/HOST.PID.STREAM[.PART].skew. Every part is an ordinary trace.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "disk.h"
#include "model/report/collector_counts.h"
#include "nccl_skew/trace/chunk.h"

namespace nccl_skew::collect {

struct Retention {
  std::uint64_t bytes = 100'000'000'000;
  std::optional<Nanos> age;
};

class Store;

// One process's trace, while that process is connected.
class StoredStream {
 public:
  static constexpr std::size_t kMaxIdentityBytes = std::size_t{4} << 20;
  // No more than this follows the first chunk that is not synced.
  static constexpr std::size_t kMaxUnsyncedBytes = std::size_t{512} << 10;

  StoredStream(Store& store, std::uint64_t id);
  StoredStream(const StoredStream&) = delete;
  StoredStream& operator=(const StoredStream&) = delete;
  ~StoredStream();

  std::uint64_t id() const { return id_; }
  // The number after the last that is stored.
  std::uint64_t next() const { return next_; }
  const std::vector<std::string>& identities() const { return identities_; }

  // The chunk's header, or nothing if it was stored before. Throws FormatError for a bad chunk, and Error when the
  // disk fails; either way nothing is stored.
  std::optional<trace::ChunkHeader> append(std::string_view chunk);
  // The caller syncs it before it acknowledges `next`, and before it appends again.
  std::optional<Unsynced> take_unsynced() { return std::exchange(unsynced_, std::nullopt); }

 private:
  friend class Store;
  // Says whether the part has more than identities.
  bool resume(std::uint64_t part);
  void keep_if_identity(const trace::ChunkHeader& header, std::string_view chunk);
  void start_part(std::string_view bytes);
  void join_job();

  Store& store_;
  const std::uint64_t id_;
  std::string stem_;  // the path, up to the part's number
  std::uint64_t part_ = 0;
  std::shared_ptr<const FileDescriptor> file_;
  std::optional<Unsynced> unsynced_;
  std::uint64_t size_ = 0;
  std::uint64_t next_ = 0;
  std::vector<std::string> identities_;  // which every part starts with
  std::size_t identity_bytes_ = 0;
};

// For one thread.
class Store {
 public:
  static constexpr std::string_view kJobPrefix = "job-";
  static constexpr std::string_view kExtension = ".skew";

  // Throws Error if the folder cannot be made, or another collector has it.
  Store(const std::string& directory, Retention retention);

  // Removes what is beyond the retention limits: ended jobs, the oldest first, and then running jobs' oldest parts.
  void sweep();
  bool full() const { return counts_.stored_bytes > retention_.bytes; }
  const StoreCounts& counts() const { return counts_; }

 private:
  friend class StoredStream;
  struct Part {
    std::string stem;
    std::uint64_t number = 0;
  };
  struct File;
  std::vector<File> list_files();
  std::uint64_t part_bytes() const;

  std::filesystem::path directory_;
  Retention retention_;
  FileDescriptor lock_;
  StoreCounts counts_;
  std::unordered_map<std::uint64_t, Part> last_parts_;  // by stream
  std::unordered_map<std::uint64_t, const StoredStream*> open_;
};

}  // namespace nccl_skew::collect
