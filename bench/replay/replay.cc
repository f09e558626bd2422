#include "replay/replay.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace nccl_skew::bench {
namespace {

// States that nccl-skew has no use for.
constexpr int kSendWaitsForGpu = 8;
constexpr int kRecvWaitsForGpu = 12;
constexpr int kTransferInProgress = 19;
constexpr int kGroupStartReturned = 23;
constexpr int kGroupEndCalled = 24;

constexpr int kStepBytes = 512 << 10;
constexpr std::uint64_t kTickNs = 32;
constexpr std::uint64_t kChannelSpreadNs = 4000;

void say_nothing(int, unsigned long, const char*, int, const char*, ...) {}

}  // namespace

const Plugin& load_plugin(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const auto* plugin = static_cast<const Plugin*>(dlsym(library, "ncclProfiler_v5"));
  if (plugin == nullptr) throw std::runtime_error(path + " has no ncclProfiler_v5");
  return *plugin;
}

Replay::Replay(const Plugin& plugin, int* mask, Shape shape, std::uint64_t id, int burst)
    : plugin_(plugin),
      shape_(shape),
      pid_(getpid()),
      collectives_(burst),
      stamps_(2 * collectives_.size() * shape.channels),
      random_(id) {
  if (plugin.init(&context_, id, mask, "replay", 2, 16, 0, reinterpret_cast<void*>(&say_nothing)) != abi::kSuccess)
    throw std::runtime_error(std::string(plugin.name) + " failed in init");
}

Replay::~Replay() {
  if (context_ != nullptr) plugin_.finalize(context_);
}

void Replay::prepare(std::uint64_t gpu_now, std::uint64_t period_ns) {
  // Each run of as many stamps as channels is a start or a stop, half a period after the last.
  for (auto stamp = stamps_.begin(); stamp != stamps_.end(); gpu_now += period_ns / 2) {
    for (int channel = 0; channel < shape_.channels; ++channel)
      *stamp++ = (gpu_now + random_() % kChannelSpreadNs) / kTickNs * kTickNs;
  }
}

inline void* Replay::start(abi::Event& event, std::uint64_t type, void* parent) const {
  event.type = type;
  event.parent = parent;
  void* handle = nullptr;
  plugin_.start(context_, &handle, &event);
  return handle;
}

inline void Replay::state(void* handle, int which, abi::StateArgument argument) const {
  if (handle != nullptr) plugin_.record_state(handle, which, &argument);
}

inline void Replay::stop(void* handle) const {
  if (handle != nullptr) plugin_.stop(handle);
}

void Replay::launch(std::uint64_t events) {
  constexpr std::size_t kCount = 1 << 20;
  abi::Event plain{};
  abi::Event call{.coll_call = {"AllReduce", kCount, "ncclBfloat16"}};
  abi::Event coll{.coll = {0, "AllReduce", nullptr, nullptr, kCount, 0, "ncclBfloat16",
                           static_cast<std::uint8_t>(shape_.channels), 16, "RING", "SIMPLE"}};
  const auto start_wanted = [&](abi::Event& event, std::uint64_t type, void* parent) {
    return (events & type) != 0 ? start(event, type, parent) : nullptr;
  };
  for (void*& collective : collectives_) {
    void* api = start_wanted(plain, abi::kGroupApi, nullptr);
    state(api, kGroupStartReturned, 0);
    void* called = start_wanted(call, abi::kCollApi, api);
    stop(called);
    state(api, kGroupEndCalled, 0);
    stop(start_wanted(plain, abi::kKernelLaunch, api));
    coll.coll.group = start_wanted(plain, abi::kGroup, nullptr);
    coll.coll.sequence = sequence_++;
    collective = start_wanted(coll, abi::kColl, called);
    stop(collective);
    stop(coll.coll.group);
    stop(api);
  }
}

void Replay::transfer(void* collective, int channel, bool send, bool with_steps) const {
  abi::Event event{
      .proxy_op = {pid_, static_cast<std::uint8_t>(channel), send ? 1 : 15, shape_.steps, kStepBytes, send ? 1 : 0}};
  void* transfer = start(event, abi::kProxyOp, collective);
  state(transfer, kTransferInProgress, 0);
  for (int index = 0; with_steps && index < shape_.steps; ++index) {
    event.step = index;
    void* step = start(event, abi::kProxyStep, transfer);
    state(step, send ? kSendWaitsForGpu : int{abi::kRecvPosted}, kStepBytes);
    state(step, send ? abi::kSendReady : abi::kRecvArrived, kStepBytes);
    state(step, send ? int{abi::kSendPosted} : kRecvWaitsForGpu, kStepBytes);
    stop(step);
  }
  stop(transfer);
}

void Replay::progress(std::uint64_t events) {
  const int stamped = (events & abi::kKernelCh) != 0 ? shape_.channels : 0;
  const int connected = (events & abi::kProxyOp) != 0 && shape_.steps > 0 ? shape_.channels : 0;
  const std::uint64_t* stamp = stamps_.data();
  std::array<void*, 64> kernels{};
  abi::Event event{};
  for (void* collective : collectives_) {
    for (int channel = 0; channel < stamped; ++channel) {
      event.kernel = {static_cast<std::uint8_t>(channel), *stamp++};
      kernels[channel] = start(event, abi::kKernelCh, collective);
    }
    for (int channel = 0; channel < connected; ++channel) {
      for (const bool send : {true, false}) transfer(collective, channel, send, (events & abi::kProxyStep) != 0);
    }
    for (int channel = 0; channel < stamped; ++channel) {
      state(kernels[channel], abi::kKernelChStop, *stamp++);
      stop(kernels[channel]);
    }
  }
}

int Replay::callbacks(Shape shape, std::uint64_t events) {
  const auto each = [&](std::uint64_t type, int calls) { return (events & type) != 0 ? calls : 0; };
  const int transfers = shape.steps > 0 ? 2 * shape.channels : 0;
  return each(abi::kGroupApi, 4) + each(abi::kCollApi, 2) + each(abi::kKernelLaunch, 2) + each(abi::kGroup, 2) +
         each(abi::kColl, 2) + each(abi::kKernelCh, 3 * shape.channels) + each(abi::kProxyOp, 3 * transfers) +
         each(abi::kProxyStep, 5 * transfers * shape.steps);
}

}  // namespace nccl_skew::bench
