// What the net wrapper adds to each call of a plugin that does nothing. It exits with 1 at 50 ns or more.
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "net/carrier.h"

namespace {

using namespace nccl_skew;
using namespace abi::net;

constexpr std::size_t kConnections = 32;
constexpr std::size_t kInFlight = 128;  // in each direction
constexpr std::size_t kRounds = 5000;
constexpr std::array kCalls{"isend", "irecv", "test, pending", "test, done"};

class Network {
 public:
  explicit Network(const char* path) {
    void* library = dlopen(path, RTLD_NOW);
    table_ = library != nullptr ? static_cast<void**>(dlsym(library, "ncclNetPlugin_v11")) : nullptr;
    if (table_ == nullptr) std::abort();
    void* context = nullptr;
    entry<InitV11>(kInit)(&context, 1, nullptr, nullptr, nullptr);
    for (void*& connection : connections_) entry<ConnectV11>(kConnect)(context, 0, nullptr, &connection, nullptr);
  }

  void round() {
    int done = 0;
    int size = 4096;
    time(0, kInFlight, [&](std::size_t i) {
      entry<Send>(kSend)(connections_[i % kConnections], nullptr, 4096, 0, nullptr, nullptr, &requests_[i]);
    });
    time(1, kInFlight, [&](std::size_t i) {
      entry<Receive>(kReceive)(connections_[i % kConnections], 1, nullptr, nullptr, nullptr, nullptr, nullptr,
                               &requests_[kInFlight + i]);
    });
    for (const int finished : {0, 1}) {
      for (void* request : requests_) *static_cast<int*>(request) = finished;
      time(2 + finished, requests_.size(), [&](std::size_t i) { entry<Test>(kTest)(requests_[i], &done, &size); });
    }
  }

  // The median leaves out the rounds in which the thread lost its core.
  double median(std::size_t call) {
    std::ranges::sort(times_[call]);
    return times_[call][times_[call].size() / 2];
  }

  std::uint64_t stamped() const {
    plugin::NicReading nic{};
    reinterpret_cast<const plugin::OfferedNetwork*>(table_)->read_nic(0, &nic);
    return nic.traffic[0].messages + nic.traffic[1].messages;
  }

 private:
  template <class Function>
  Function* entry(Entry index) const {
    return reinterpret_cast<Function*>(table_[index]);
  }

  void time(std::size_t call, std::size_t count, const auto& body) {
    const RawTime start = raw_now();
    for (std::size_t i = 0; i < count; ++i) body(i);
    times_[call].push_back(static_cast<double>(raw_now() - start) / static_cast<double>(count));
  }

  void** table_ = nullptr;
  std::array<void*, kConnections> connections_{};
  std::array<void*, 2 * kInFlight> requests_{};
  std::array<std::vector<double>, kCalls.size()> times_;
};

}  // namespace

int main() {
  setenv("NCCL_SKEW_NET", SITE, 1);
  Network direct(SITE);
  Network wrapped(WRAPPER);
  for (std::size_t round = 0; round < kRounds; ++round) {
    direct.round();
    wrapped.round();
  }
  double worst = 0;
  std::printf("%-14s %8s %8s %8s  (ns a call)\n", "", "direct", "wrapped", "added");
  for (std::size_t call = 0; call < kCalls.size(); ++call) {
    const double added = wrapped.median(call) - direct.median(call);
    std::printf("%-14s %8.1f %8.1f %8.1f\n", kCalls[call], direct.median(call), wrapped.median(call), added);
    worst = std::max(worst, added);
  }
  std::printf("%zu of %zu messages were stamped\n", wrapped.stamped(), 2 * kInFlight * kRounds);
  return worst < 50 && wrapped.stamped() == 2 * kInFlight * kRounds ? 0 : 1;
}
