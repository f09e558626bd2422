// Sends chunks to a collector from a thread of its own, and holds each until the collector has stored it.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "nccl_skew/condition.h"
#include "nccl_skew/trace/record_type.h"
#include "nccl_skew/wire/client.h"

namespace nccl_skew::plugin {

// Its thread never ends, so it must never be destroyed.
class Uplink {
 public:
  static constexpr Nanos kPatience = 5 * kSecond;
  static constexpr Nanos kFirstPause = 100 * kMillisecond;
  static constexpr Nanos kLongestPause = 2 * kSecond;
  static constexpr std::size_t kMaxIdentityBytes = std::size_t{4} << 20;

  struct Settings {
    wire::Address address;
    std::optional<wire::Key> key;  // else the user's own, which a collector may make after the job has begun
    std::size_t spool_bytes = std::size_t{16} << 20;  // for operations; as much again for clocks
    // A sync for every flush of thousands of ranks would take a good part of the collector's time.
    Nanos sync_interval = 4 * kSecond;
  };
  struct Chunk {
    std::uint64_t number;
    trace::Section section;
    std::shared_ptr<const std::string> bytes;
  };

  Uplink(Settings settings, std::uint64_t stream) : settings_(std::move(settings)), stream_(stream) {}
  bool start();

  // False when the spool is full, and the chunk is lost.
  bool offer(trace::Section section, std::shared_ptr<const std::string> chunk);

  // Tries again at once, and says whether the spool emptied in time. After a failure, later calls do not wait until
  // the collector has answered again.
  bool await_stored(RawTime deadline);

  // What a trace of the rest needs: the identities, and all that the collector has not stored.
  std::vector<Chunk> unstored();

  std::string destination() const { return settings_.address.text(); }

 private:
  void run();
  void converse();
  std::vector<Chunk> chunks_from(std::uint64_t number, std::size_t max_bytes) const;
  void release_before(std::uint64_t number);

  const Settings settings_;
  const std::uint64_t stream_;
  Nanos pause_ = kFirstPause;  // the thread's own

  std::mutex mutex_;
  Condition changed_;
  std::deque<Chunk> spool_;
  std::size_t spool_bytes_ = 0;
  std::vector<Chunk> identities_;  // kept for a collector that starts again with an empty folder
  std::size_t identity_bytes_ = 0;
  bool hurry_ = false;
  bool stalled_ = false;
};

}  // namespace nccl_skew::plugin
