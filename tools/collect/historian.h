// Keeps the history of a collector's folder. A job is read from its stored traces once they have stopped growing.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <mutex>

#include "history/history.h"

namespace nccl_skew::collect {

class Historian {
 public:
  using Log = std::function<void(std::string)>;
  // It reads what the history has already.
  Historian(const std::string& folder, Log log);

  // Until `stopping`, on a thread that it gives a low priority.
  void run(const std::atomic<bool>& stopping);

  // These two are for any thread.
  void stream_closed() {
    closed_ = raw_now();
    wanted_ = true;
  }
  health::Evidence evidence() const;

 private:
  void refresh(const std::atomic<bool>* stopping);

  const std::string folder_;
  const std::string path_;
  const Log log_;
  std::atomic<bool> wanted_{true};
  std::atomic<RawTime> closed_{raw_now()};
  std::filesystem::file_time_type loaded_;
  std::string failure_;
  mutable std::mutex mutex_;
  health::Evidence evidence_;
};

}  // namespace nccl_skew::collect
