// Records what the net plugin measured and the job's connections, and warns of a job that runs on sockets beside an
// RDMA device.
#include "samplers/sampler.h"

#include <dlfcn.h>
#include <link.h>

#include <mutex>

#include "nccl_skew/clock/choice.h"
#include "net/carrier.h"
#include "net/site.h"
#include "process/thread.h"
#include "samplers/net/connections.h"
#include "samplers/net/queue_pairs.h"
#include "samplers/net/rdma.h"

namespace nccl_skew::plugin {
namespace {

constexpr auto kTrafficInterval = std::chrono::milliseconds(400);

// NCCL loads its net plugin before its profiler.
const OfferedNetwork* find_wrapped_network() {
  const char* path = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        if (!names_own_net_plugin(info->dlpi_name)) return 0;
        *static_cast<const char**>(out) = info->dlpi_name;
        return 1;
      },
      static_cast<void*>(&path));
  void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  for (const char* symbol : {"ncclNetPlugin_v12", "ncclNetPlugin_v11", "ncclNetPlugin_v10"}) {
    const auto* network = static_cast<const OfferedNetwork*>(dlsym(library, symbol));
    if (network == nullptr) continue;
    return network->layout == OfferedNetwork::kLayout && network->read_nic != nullptr ? network : nullptr;
  }
  return nullptr;
}

class NetSampler : public Sampler {
 public:
  explicit NetSampler(trace::Recording& recording) : recording_(recording) {}

  void attend(const trace::Gpu& /*gpu*/) override {
    if (network_ != nullptr) return;
    network_ = find_wrapped_network();
    if (network_ == nullptr) return;
    g_network = network_.load();
    start_background_thread("nccl-skew-net", [this] {
      for (;;) {
        std::this_thread::sleep_for(kTrafficInterval);
        post_news();
      }
    });
  }

  void join(const trace::Communicator& communicator) override {
    if (communicator.nodes < 2 || checked_transport_.exchange(true)) return;
    if (const std::string warning = unused_rdma_warning(); !warning.empty()) recording_.warn(warning);
    start_background_thread("nccl-skew-tcp", [this] { watch_connections(); });
    if (holds_an_rdma_device()) start_background_thread("nccl-skew-rdma", [this] { watch_queue_pairs(); });
  }

  void finish(RawTime /*deadline*/) override {
    if (network_ != nullptr) post_news();
  }

 private:
  // NCCL connects on demand, so a new one may come at any time. Looking takes at most a thousandth of a core, unless
  // the job waits for its marks.
  [[noreturn]] void watch_connections() {
    constexpr Nanos kShortest = 250 * kMillisecond;
    constexpr Nanos kLongest = 8 * kSecond;
    Connections connections(recording_);
    for (Nanos pause = kShortest;;) {
      const Nanos began = read_clock(CLOCK_THREAD_CPUTIME_ID);
      const bool news = recording_.active() && connections.scan();
      const Nanos cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
      pause = news || connections.marks() ? kShortest : std::min(2 * pause, kLongest);
      std::this_thread::sleep_for(std::chrono::nanoseconds(std::max(pause, cost * (connections.marks() ? 100 : 1000))));
    }
  }

  // The kernel sleeps while a NIC's firmware answers, so here it is the elapsed time that is kept to a thousandth.
  [[noreturn]] void watch_queue_pairs() {
    QueuePairs queue_pairs;
    for (;;) {
      const RawTime began = raw_now();
      if (recording_.active()) {
        for (trace::QueuePair& pair : queue_pairs.scan()) recording_.post(std::move(pair));
      }
      std::this_thread::sleep_for(std::chrono::nanoseconds(std::max(kSecond, (raw_now() - began) * 1000)));
    }
  }

  void introduce(const NicReading& nic) {
    recording_.post(trace::Nic{nic.id, nic.name.data(), nic.pci.data(), nic.network.data(), nic.speed_mbps});
    // NCCL joins the names of the devices that it merges with a plus.
    for (std::string_view names = nic.name.data(); !names.empty();) {
      const std::size_t end = std::min(names.find('+'), names.size());
      clock::note_nic_in_use(names.substr(0, end));
      names.remove_prefix(std::min(end + 1, names.size()));
    }
  }

  void post_news() {
    const std::lock_guard lock(mutex_);
    NicReading nic{};
    for (std::size_t index = 0; network_.load()->read_nic(index, &nic); ++index) {
      if (index == posted_.size()) {
        posted_.emplace_back();
        introduce(nic);
      }
      for (const bool send : {false, true}) {
        const NicReading::Traffic& now = nic.traffic[send ? 1 : 0];
        NicReading::Traffic& before = posted_[index][send ? 1 : 0];
        if (now.messages == before.messages) continue;
        recording_.post(trace::NicTraffic{raw_now(), nic.id, send, now.messages - before.messages,
                                          now.bytes - before.bytes, wrapping_sub(now.total_ns, before.total_ns),
                                          now.longest_ns});
        before = now;
      }
    }
  }

  trace::Recording& recording_;
  std::atomic<const OfferedNetwork*> network_{nullptr};
  std::atomic<bool> checked_transport_{false};
  std::mutex mutex_;
  std::vector<std::array<NicReading::Traffic, 2>> posted_;  // by NIC
};

}  // namespace

std::unique_ptr<Sampler> make_net_sampler(trace::Recording& recording, const trace::Process& /*process*/) {
  return std::make_unique<NetSampler>(recording);
}

}  // namespace nccl_skew::plugin
