#include "historian.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "parallel/threads.h"

namespace nccl_skew::collect {

Historian::Historian(const std::string& folder, Log log)
    : folder_(std::filesystem::absolute(folder)), path_(history::path_in(folder_)), log_(std::move(log)) {
  refresh(nullptr);
}

health::Evidence Historian::evidence() const {
  const std::lock_guard lock(mutex_);
  return evidence_;
}

// With `stopping`, it reads traces too. Others may write the history, as for a repair.
void Historian::refresh(const std::atomic<bool>* stopping) {
  constexpr Nanos kSettled = 2 * kSecond;
  std::error_code absent;
  const bool reads = stopping != nullptr && wanted_.exchange(false);
  if (!reads && (std::filesystem::last_write_time(path_, absent) == loaded_ || absent)) return;
  try {
    history::Store store(path_);
    // A job that has only just ended is looked at again. One that goes on will close its streams.
    const bool lately = raw_now() - closed_.load() < 2 * kSettled;
    if (reads && history::read_traces(store, {folder_}, {.settled = kSettled, .cancelled = stopping}).growing && lately)
      wanted_ = true;
    loaded_ = std::filesystem::last_write_time(path_, absent);
    health::Evidence latest = history::weigh(store);
    const std::lock_guard lock(mutex_);
    evidence_ = std::move(latest);
    failure_.clear();
  } catch (const std::exception& error) {
    loaded_ = std::filesystem::last_write_time(path_, absent);
    if ((stopping == nullptr || !*stopping) && std::exchange(failure_, error.what()) != error.what())
      log_("hosts are judged without the history: " + failure_);
  }
}

void Historian::run(const std::atomic<bool>& stopping) {
  constexpr int kNiceness = 10;
  setpriority(PRIO_PROCESS, static_cast<id_t>(syscall(SYS_gettid)), kNiceness);
  keep_to_this_thread();
  for (RawTime due; !stopping; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    if (raw_now() < due) continue;
    const RawTime began = raw_now();
    refresh(&stopping);
    // Looking through a large folder takes at most a third of the time.
    due = raw_now() + std::clamp(2 * (raw_now() - began), kSecond / 2, 60 * kSecond);
  }
}

}  // namespace nccl_skew::collect
