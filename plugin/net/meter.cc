#include "net/meter.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <string_view>

namespace nccl_skew::plugin::meter {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

std::size_t spread(const void* pointer, int bits) {
  return reinterpret_cast<std::uintptr_t>(pointer) * 0x9e3779b97f4a7c15 >> (64 - bits);
}

// Only its lane's thread adds to it, so no instruction needs a bus lock.
struct Tally {
  std::atomic<std::uint64_t> messages;
  std::atomic<std::uint64_t> bytes;
  std::atomic<Nanos> total;
  std::atomic<Nanos> longest;
};

struct Posted {
  const void* request;
  RawTime at;
  std::uint64_t bytes;
  int buffers;  // of a receive; 0 for a send
  NicNumber nic;
};

// One thread's messages. NCCL tests a request on the thread that posted it.
struct Lane {
  static constexpr int kBits = 10;
  std::array<std::array<Posted, 4>, 1 << kBits> posted;
  std::array<std::array<Tally, 2>, kMaxNics + 1> tallies;
  NicNumber last;
  std::atomic<bool> taken;
  Lane* next;
};

// An entry is a connection's address above its NIC's number, and a row is one cache line.
constexpr int kRowBits = 13;
struct alignas(64) Row : std::array<std::atomic<std::uint64_t>, 8> {};
std::array<Row, 1 << kRowBits> g_connections;
std::uint64_t key_of(const void* connection) { return reinterpret_cast<std::uintptr_t>(connection) << 8; }

std::mutex g_mutex;
std::array<NicReading, kMaxNics + 1> g_nics;  // by number; each is complete before a connection leads to it
std::size_t g_nic_count = 0;
Lane* g_lanes = nullptr;
constinit thread_local Lane* t_lane = nullptr;

// The lane of a thread that has ended is used again, and keeps its totals.
[[gnu::noinline]] Lane* claim_lane() {
  static const pthread_key_t thread_end = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* lane) {
      t_lane = nullptr;
      static_cast<Lane*>(lane)->taken = false;
    });
    return key;
  }();
  const std::lock_guard lock(g_mutex);
  Lane* lane = g_lanes;
  while (lane != nullptr && lane->taken) lane = lane->next;
  if (lane == nullptr) {
    lane = new (std::nothrow) Lane{.next = g_lanes};
    if (lane == nullptr) return nullptr;
    g_lanes = lane;
  }
  lane->posted = {};
  lane->taken = true;
  pthread_setspecific(thread_end, lane);
  return t_lane = lane;
}

void post(const void* connection, const void* request, std::size_t bytes, int buffers) {
  Lane* lane = t_lane;
  if (lane == nullptr) lane = claim_lane();
  if (lane == nullptr) return;
  auto& places = lane->posted[spread(request, Lane::kBits)];
  Posted* place = places.data();  // its own from before, else a free one, else the oldest
  for (Posted& other : places) {
    if (other.request == request || other.at < place->at) place = &other;
    if (other.request == request) break;
  }
  lane->last = nic_of(connection);
  *place = {request, raw_now(), bytes, buffers, lane->last};
}

template <std::size_t kSize>
std::array<char, kSize> text_of(std::string_view text) {
  std::array<char, kSize> copy{};
  text.copy(copy.data(), kSize - 1);
  return copy;
}

void forget(const void* connection) {
  for (auto& entry : g_connections[spread(connection, kRowBits)]) {
    if (entry.load(kRelaxed) >> 8 << 8 == key_of(connection)) entry.store(0, kRelaxed);
  }
}

}  // namespace

NicNumber add_nic(const abi::net::Properties& properties, const char* network) {
  if (properties.name == nullptr) return 0;
  const std::string_view path = properties.pci_path != nullptr ? properties.pci_path : "";
  NicReading nic{.id = 2166136261,
                 .speed_mbps = properties.speed_mbps,
                 .name = text_of<128>(properties.name),
                 .pci = text_of<32>(path.substr(path.rfind('/') + 1)),
                 .network = text_of<64>(network != nullptr ? network : "")};
  for (const char c : nic.name) nic.id = (nic.id ^ static_cast<unsigned char>(c)) * 16777619;
  nic.id = std::max(nic.id, 1U);

  const std::lock_guard lock(g_mutex);
  for (std::size_t number = 1; number <= g_nic_count; ++number) {
    if (g_nics[number].name == nic.name) return static_cast<NicNumber>(number);
  }
  if (g_nic_count == kMaxNics) return 0;
  g_nics[++g_nic_count] = nic;
  return static_cast<NicNumber>(g_nic_count);
}

void attach(const void* connection, NicNumber nic) {
  const std::lock_guard lock(g_mutex);
  forget(connection);
  for (auto& entry : g_connections[spread(connection, kRowBits)]) {
    if (entry.load(kRelaxed) == 0) return entry.store(key_of(connection) | nic, std::memory_order_release);
  }
}

void detach(const void* connection) {
  const std::lock_guard lock(g_mutex);
  forget(connection);
}

NicNumber nic_of(const void* connection) {
  for (const auto& entry : g_connections[spread(connection, kRowBits)]) {
    const std::uint64_t rest = entry.load(std::memory_order_acquire) ^ key_of(connection);
    if (rest <= kMaxNics) return static_cast<NicNumber>(rest);
  }
  return 0;
}

void sent(const void* connection, const void* request, std::size_t bytes) { post(connection, request, bytes, 0); }
void awaited(const void* connection, const void* request, int buffers) { post(connection, request, 0, buffers); }

void completed(const void* request, const int* sizes) {
  Lane* lane = t_lane;
  if (lane == nullptr || request == nullptr) return;
  for (Posted& place : lane->posted[spread(request, Lane::kBits)]) {
    if (place.request != request) continue;
    const Nanos time = raw_now() - place.at;
    for (int i = 0; sizes != nullptr && i < place.buffers; ++i) place.bytes += std::max(sizes[i], 0);
    Tally& tally = lane->tallies[place.nic][place.buffers == 0 ? 1 : 0];
    tally.messages.store(tally.messages.load(kRelaxed) + 1, kRelaxed);
    tally.bytes.store(tally.bytes.load(kRelaxed) + place.bytes, kRelaxed);
    tally.total.store(wrapping_add(tally.total.load(kRelaxed), time), kRelaxed);
    if (time > tally.longest.load(kRelaxed)) tally.longest.store(time, kRelaxed);
    place = {};
    return;
  }
}

std::uint32_t nic_of_last_post() { return t_lane != nullptr ? g_nics[t_lane->last].id : 0; }

bool read_nic(std::size_t index, NicReading* reading) {
  const std::lock_guard lock(g_mutex);
  if (index >= g_nic_count) return false;
  *reading = g_nics[index + 1];
  for (Lane* lane = g_lanes; lane != nullptr; lane = lane->next) {
    for (std::size_t direction = 0; direction < 2; ++direction) {
      Tally& tally = lane->tallies[index + 1][direction];
      NicReading::Traffic& sum = reading->traffic[direction];
      sum.messages += tally.messages.load(kRelaxed);
      sum.bytes += tally.bytes.load(kRelaxed);
      sum.total_ns = wrapping_add(sum.total_ns, tally.total.load(kRelaxed));
      sum.longest_ns = std::max(sum.longest_ns, tally.longest.exchange(0, kRelaxed));
    }
  }
  return true;
}

}  // namespace nccl_skew::plugin::meter
