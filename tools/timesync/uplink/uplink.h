// Copies a host's record to a collector. A question is a line with the host's name, and then any rotations and entries.
// The answer is the place of the next entry that the collector wants.
#pragma once

#include <mutex>
#include <thread>

#include "nccl_skew/wire/client.h"
#include "timesync/attest/attest.h"
#include "timesync/record/record.h"

namespace nccl_skew::timesync {

inline constexpr std::string_view kRecordQuestion = "time 1 ";

class Uplink {
 public:
  Uplink(HostRecord record, wire::Address address, const wire::Key& key);

  // All before this is on the disk. It never waits.
  void written_up_to(Place next) {
    const std::lock_guard lock(mutex_);
    written_ = next;
  }

 private:
  void run(const std::stop_token& stop);
  Place send(Place written);

  const HostRecord record_;
  const wire::Address address_;
  const wire::Key key_;
  std::mutex mutex_;
  Place written_;
  std::jthread thread_;
};

// Verifies what hosts send, stores it as they do, and attests it. Any thread may call it.
class Timekeeper {
 public:
  Timekeeper(std::string root, const Policy& policy, Nanos kept, std::function<void(std::string)> log);

  // Throws WireError for a record that it refuses, and Error if it cannot store it.
  std::string answer(std::string_view question);
  void inspect(const std::function<void(const Attestor&)>& look) const {
    const std::lock_guard lock(mutex_);
    look(attestor_);
  }

 private:
  Place next_of(const HostRecord& record);
  void take(const HostRecord& record, const Entry& entry, const std::string& line);

  const std::string root_;
  const Nanos kept_;
  const std::function<void(std::string)> log_;
  mutable std::mutex mutex_;
  std::map<std::string, Place> next_;
  Attestor attestor_;
  Announcer announcer_;
};

}  // namespace nccl_skew::timesync
