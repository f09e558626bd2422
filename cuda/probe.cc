#include "cuda/probe.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "cuda/device.h"
#include "cuda/probe/host_side.h"
#include "cuda/probe/image.h"

namespace nccl_skew::cuda {
namespace {

// While another thread captures a graph in global mode, our calls would fail and spoil its capture.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver), changed_(exchange()) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (changed_) exchange();
  }
  explicit operator bool() const { return changed_; }

 private:
  bool exchange() { return driver_.call("cuThreadExchangeStreamCaptureMode", &mode_); }

  const Driver& driver_;
  int mode_ = 2;  // relaxed
  bool changed_;
};

}  // namespace

Probe::Probe(const Driver& driver, std::uint32_t gpu) : driver_(driver), gpu_(gpu), pid_(getpid()) { load(); }

void Probe::load() {
  constexpr unsigned kMappedAndPortable = 3;
  constexpr unsigned kNonBlocking = 1;
  const auto need = [&](bool worked, const char* otherwise) {
    if (!worked) problem_ = otherwise;
    return worked;
  };
  const RelaxedCapture relaxed(driver_);
  void* module = nullptr;
  if (!(need(probe::kernel_image() != nullptr, "this build has no probe kernel, as nvcc was not found") &&
        need(driver_.call("cuCtxGetCurrent", &context_) && context_ != nullptr, "CUDA has no context") &&
        need(bool(relaxed), "the driver cannot change the capture mode") &&
        need(driver_.call("cuModuleLoadData", &module, probe::kernel_image()) &&
                 driver_.call("cuModuleGetFunction", &function_, module, probe::kKernelName),
             "the driver cannot load the probe kernel"))) {
    return;
  }
  driver_.call("cuCtxGetId", context_, &context_id_);
  // A page of our own stays valid after a device reset. Confidential computing, where polling cannot work, refuses it.
  const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (need(page != MAP_FAILED && driver_.call("cuMemHostRegister_v2", page, size, kMappedAndPortable) &&
               driver_.call("cuMemHostGetDevicePointer_v2", &box_on_gpu_, page, 0U),
           "the GPU cannot reach host memory, as under confidential computing") &&
      need(driver_.call("cuStreamCreate", &stream_, kNonBlocking), "the driver cannot make a stream")) {
    box_ = new (page) probe::Mailbox;
  }
}

bool Probe::launch(Nanos patience) {
  const RelaxedCapture relaxed(driver_);
  // A device reset keeps the context's handle, and leaves those of the stream and the kernel dangling.
  unsigned long long id = 0;
  if (context_id_ != 0 && (!driver_.call("cuCtxGetId", context_, &id) || id != context_id_)) {
    problem_ = "its CUDA context has been reset";
    return false;
  }
  void* before = nullptr;
  const bool entered = relaxed && driver_.call("cuCtxGetCurrent", &before) &&
                       (before == context_ || driver_.call("cuCtxSetCurrent", context_));
  *box_ = {};
  auto deadline = static_cast<probe::Word>(patience);
  void* arguments[] = {&box_on_gpu_, &deadline};
  launched_ = entered && driver_.call("cuLaunchKernel", function_, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream_, &arguments[0],
                                      static_cast<void**>(nullptr));
  if (entered && before != context_) driver_.call("cuCtxSetCurrent", before);
  if (!launched_) problem_ = "the driver refused to launch the probe kernel";
  return launched_;
}

std::vector<trace::TimerSample> Probe::run(Patience patience) {
  probe::HostSide host;
  if (problem_.empty() && getpid() != pid_) problem_ = "CUDA cannot be used after a fork";
  if (!problem_.empty() || (launched_ && probe::HostSide::load(box_->finished) == 0) || !launch(patience.for_rounds))
    return {};

  std::vector<trace::TimerSample> all;
  all.reserve(probe::kRounds);
  probe::interrogate(host, *box_, probe::HostSide::now() + static_cast<probe::Word>(patience.for_start),
                     static_cast<probe::Word>(patience.for_rounds), [&](const probe::Bracket& bracket) {
                       all.push_back({gpu_,
                                      {static_cast<Nanos>(bracket.stamp)},
                                      {static_cast<Nanos>(bracket.before)},
                                      {static_cast<Nanos>(bracket.after)}});
                     });
  const auto tick = static_cast<Nanos>(probe::HostSide::load(box_->tick));
  if (probe::HostSide::load(box_->ready) != 0 && tick == 0) problem_ = "the GPU's timer does not advance";
  if (all.empty()) return {};
  for (trace::TimerSample& sample : all) sample.tick_ns = tick;
  const auto tightest = [&](auto slack) { return std::ranges::min_element(all, {}, slack); };
  const auto below = tightest([](const trace::TimerSample& s) { return wrapping_sub(s.after.ns, s.stamp.ns); });
  const auto above = tightest([](const trace::TimerSample& s) { return wrapping_sub(s.stamp.ns, s.before.ns); });
  if (below == above) return {*below};
  return {*std::min(below, above), *std::max(below, above)};
}

std::vector<IdleGpu> open_idle_gpus(std::string& why_none) {
  const Driver driver(Driver::Load::kAlways);
  int count = 0;
  if (!driver.call("cuInit", 0U) || !driver.call("cuDeviceGetCount", &count)) count = 0;
  std::vector<IdleGpu> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    void* context = nullptr;
    if (!driver.call("cuDeviceGet", &device, ordinal)) continue;
    // A GPU in exclusive mode refuses a second context, and its probe then says that it has none.
    driver.call("cuDevicePrimaryCtxRetain", &context, device);
    driver.call("cuCtxSetCurrent", context);
    trace::Gpu gpu = describe_gpu(driver, device).value_or(trace::Gpu{});
    gpu.index = static_cast<std::uint32_t>(ordinal);
    gpus.push_back({gpu, std::make_unique<Probe>(driver, gpu.index)});
  }
  if (gpus.empty()) why_none = driver ? "CUDA finds no GPU" : "there is no CUDA driver (libcuda.so.1)";
  return gpus;
}

}  // namespace nccl_skew::cuda
