// NVTX marks under Nsight, and with NCCL_SKEW_CUPTI=1 a thread that records kernel activity.
#include "samplers/sampler.h"

#include <mutex>

#include "nccl_skew/condition.h"
#include "nccl_skew/file.h"
#include "process/thread.h"
#include "samplers/activity/digest.h"
#include "samplers/activity/marks.h"

namespace nccl_skew::plugin {
namespace {

constexpr std::chrono::milliseconds kFlushInterval(250);
// More launches than a GPU can have queued, and for this long no kernel: the records go to somebody else.
constexpr std::uint64_t kUnansweredLaunches = 4096;
constexpr Nanos kUnansweredTime = 10 * kSecond;

class ActivitySampler final : public Sampler {
 public:
  explicit ActivitySampler(trace::Recording& recording) : recording_(recording) {}

  void attend(const trace::Gpu& gpu) override {
    std::call_once(started_, [&] { begin(); });
    const auto device = running_ ? cuda::cupti_device() : std::nullopt;
    const std::lock_guard lock(mutex_);
    if (device) digest_.name_device(*device, gpu.index);
  }

  // The thread does the work, so that a CUPTI that is stuck costs the job no more than a short wait.
  void finish(RawTime deadline) override {
    if (!running_) return;
    std::unique_lock lock(mutex_);
    const std::uint64_t ticket = ++finishes_asked_;
    changed_.notify_all();
    changed_.wait_for(lock, std::chrono::nanoseconds(deadline - raw_now()), [&] { return finishes_done_ >= ticket; });
  }

 private:
  void begin() {
    if (const std::string problem = cuda::start_cupti(); !problem.empty()) return step_aside(problem);
    recording_.post(trace::KernelActivity{});
    running_ = start_background_thread("nccl-skew cupti", [this] { run(); });
    if (!running_) cuda::leave_cupti();
  }

  void step_aside(const std::string& reason) {
    running_ = false;
    recording_.warn("NCCL_SKEW_CUPTI: kernel activity is not recorded, since " + reason);
  }

  void run() {
    std::uint64_t unanswered = 0;
    RawTime answered = raw_now();
    while (unanswered < kUnansweredLaunches || raw_now() - answered < kUnansweredTime) {
      std::unique_lock lock(mutex_);
      const bool last = changed_.wait_for(lock, kFlushInterval, [&] { return finishes_asked_ > finishes_done_; });
      const std::uint64_t ticket = last ? finishes_asked_ : finishes_done_;
      lock.unlock();
      // With no communicator the process may be unloading CUDA.
      if (!last && !recording_.active()) continue;
      cuda::Harvest harvest = cuda::harvest_kernels(last);
      unanswered = harvest.kernels.empty() ? unanswered + harvest.launches : 0;
      if (unanswered == 0) answered = raw_now();

      lock.lock();
      std::vector<trace::KernelActivity> records = digest_.add(std::move(harvest), last);
      lock.unlock();
      for (trace::KernelActivity& record : records) recording_.post(std::move(record));
      lock.lock();
      finishes_done_ = ticket;
      changed_.notify_all();
    }
    cuda::leave_cupti();
    step_aside("another tool has taken CUPTI over");
  }

  trace::Recording& recording_;
  std::once_flag started_;
  std::atomic<bool> running_{false};
  std::mutex mutex_;
  Condition changed_;
  KernelDigest digest_;
  std::uint64_t finishes_asked_ = 0;
  std::uint64_t finishes_done_ = 0;
};

}  // namespace

std::unique_ptr<Sampler> make_activity_sampler(trace::Recording& recording, const trace::Process& /*process*/) {
  start_marking();
  const std::string wanted = environment("NCCL_SKEW_CUPTI");
  if (wanted == "1") return std::make_unique<ActivitySampler>(recording);
  if (!wanted.empty() && wanted != "0") recording.warn("NCCL_SKEW_CUPTI must be 0 or 1, so it is taken as 0");
  return nullptr;
}

}  // namespace nccl_skew::plugin
