#include "watchdog.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "mpi.h"

namespace nccl_skew {
namespace {

std::atomic<void (*)()> g_clean_up = nullptr;

}  // namespace

void before_forced_exit(void (*clean_up)()) { g_clean_up = clean_up; }

namespace mpi {

using namespace std::chrono_literals;

void clean_up() {
  if (const auto hook = g_clean_up.load()) hook();
}

void force_exit(int status) {
  clean_up();
  std::_Exit(status);
}

Seconds Stopwatch::read() {
  const auto now = std::chrono::steady_clock::now();
  return total_ += std::min<Seconds>(now - std::exchange(last_, now), 250ms);
}

Watchdog::Watchdog(const Launch& launch)
    : launch_(launch), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::expect(Seconds limit, std::string_view complaint, int status) {
  const std::scoped_lock lock(mutex_);
  since_ = {};
  limit_ = limit;
  complaint_ = complaint;
  status_ = status;
}

void Watchdog::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, stop, 200ms, [&] { return stop.stop_requested(); })) {
    if (since_.read() < limit_) continue;
    if (!complaint_.empty()) launch_.say(complaint_);
    force_exit(status_);
  }
}

}  // namespace mpi
}  // namespace nccl_skew
