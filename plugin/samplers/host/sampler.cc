// Watches the threads that launch operations, from one of its own, to tell why a host was late.
#include "samplers/sampler.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "process/thread.h"
#include "record/threads.h"
#include "samplers/hardware/sensors.h"
#include "samplers/host/thread_watch.h"

namespace nccl_skew::plugin {

namespace {

constexpr Nanos kInterval = 10 * kMillisecond;
constexpr Nanos kBatchInterval = 100 * kMillisecond;
constexpr Nanos kRosterInterval = 500 * kMillisecond;
constexpr Nanos kKeepAlive = 5 * kSecond;
constexpr std::size_t kMostThreads = 10;
// Less is in every interval of a sound job.
constexpr Nanos kLeastQueued = 200 * kMicrosecond;
constexpr std::uint32_t kFewestMinorFaults = 500;

void keep_worst(trace::ThreadSample& worst, const trace::ThreadSample& one) {
  worst.queued_ns = std::max(worst.queued_ns, one.queued_ns);
  worst.io_ns = std::max(worst.io_ns, one.io_ns);
  worst.major_faults = std::max(worst.major_faults, one.major_faults);
  worst.minor_faults = std::max(worst.minor_faults, one.minor_faults);
}

bool is_quiet(const trace::ThreadSample& sample) {
  return sample.queued_ns < kLeastQueued && sample.throttled_ns == 0 && sample.io_ns == 0 && sample.major_faults == 0 &&
         sample.minor_faults < kFewestMinorFaults;
}

class HostSampler : public Sampler {
 public:
  HostSampler(trace::Recording& recording, const Threads& threads, const std::atomic<std::uint64_t>& operations)
      : recording_(recording), threads_(threads), operations_(operations) {}

  void attend(const trace::Gpu& /*gpu*/) override {
    if (!started_.exchange(true)) start_background_thread("nccl-skew-host", [this] { run(); });
  }

  void finish(RawTime /*deadline*/) override { post(false); }

 private:
  void run() {
    CpuQuota quota;
    for (;; usleep(100'000)) {
      if (recording_.active()) watch(quota);
      watches_.clear();
      quota.forget();
    }
  }

  // While there is a communicator. The longer that no operation has come, the more seldom it looks.
  void watch(CpuQuota& quota) {
    RawTime last = raw_now();
    RawTime launched = last;
    RawTime listed;
    RawTime batched;
    RawTime announced;
    for (std::uint64_t operations = 0;;) {
      if (last - listed >= kRosterInterval) {
        listed = last;
        update_roster();
      }
      usleep(static_cast<useconds_t>(std::clamp((last - launched) / 50, kInterval, kSecond / 2) / kMicrosecond));
      trace::ThreadSample sample{last, raw_now()};
      last = sample.end;
      const std::uint64_t count = operations_.load(std::memory_order_relaxed);
      if (std::exchange(operations, count) != count) launched = last;
      std::erase_if(watches_, [&](ThreadWatch& thread) {
        const auto own = thread.sample(sample.end - sample.begin);
        if (own) keep_worst(sample, *own);
        return !own;
      });
      add_throttling(quota, sample);
      if (!is_quiet(sample)) {
        const std::lock_guard lock(mutex_);
        batch_.samples.push_back(sample);
      }
      if (last - batched < kBatchInterval) continue;
      batched = last;
      if (!recording_.active()) return;
      const bool keep_alive = !watches_.empty() && last - announced >= kKeepAlive;
      if (post(keep_alive)) announced = last;
    }
  }

  // The main thread is always watched: in PyTorch it loads the data, while another launches the backward pass's work.
  void update_roster() {
    std::vector<pid_t> wanted = threads_.launchers();
    wanted.insert(wanted.begin(), getpid());
    for (const pid_t thread : wanted) {
      if (watches_.size() < kMostThreads && std::ranges::count(watches_, thread, &ThreadWatch::thread) == 0)
        watches_.emplace_back(thread);
    }
  }

  // Reading a cgroup's statistics can hold up a large machine, so it is done only after a delay, and seldom.
  void add_throttling(CpuQuota& quota, trace::ThreadSample& sample) {
    constexpr Nanos kLeastGap = 50 * kMillisecond;
    constexpr Nanos kLongestGap = kSecond;
    delayed_ = delayed_ || sample.queued_ns >= kMillisecond;
    if (quota.folder().empty() || sample.end - quota_read_ < (delayed_ ? kLeastGap : kLongestGap)) return;
    quota_read_ = sample.end;
    const auto throttling = quota.sample();
    if (std::exchange(delayed_, false) && throttling) sample.throttled_ns = throttling->throttled_ns;
  }

  bool post(bool even_empty) {
    const std::lock_guard lock(mutex_);
    if (batch_.samples.empty() && !even_empty) return false;
    recording_.post(std::exchange(batch_, {}));
    return true;
  }

  trace::Recording& recording_;
  const Threads& threads_;
  const std::atomic<std::uint64_t>& operations_;
  std::atomic<bool> started_{false};
  std::mutex mutex_;
  trace::ThreadActivity batch_;
  // Its thread's own.
  std::vector<ThreadWatch> watches_;
  RawTime quota_read_;
  bool delayed_ = false;  // since then
};

}  // namespace

std::unique_ptr<Sampler> make_host_sampler(trace::Recording& recording, const Threads& threads,
                                           const std::atomic<std::uint64_t>& operations) {
  return std::make_unique<HostSampler>(recording, threads, operations);
}

}  // namespace nccl_skew::plugin
