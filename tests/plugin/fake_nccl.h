// Plays NCCL's part towards the real plugin library, in a process of its own, and reads back what it recorded.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <sstream>

#include "abi/profiler.h"
#include "sim/scratch.h"
#include "sources/chunks/chunk_cursor.h"

namespace nccl_skew::fake {

namespace abi = nccl_skew::abi;

#ifdef SANITIZED
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

class Nccl {
 public:
  explicit Nccl(int version) : version_(version), library_(dlopen(PROFILER_LIBRARY, RTLD_NOW | RTLD_LOCAL)) {
    plugin_ =
        static_cast<abi::Profiler<abi::InitV5>*>(dlsym(library_, ("ncclProfiler_v" + std::to_string(version)).c_str()));
    if (plugin_ == nullptr) std::abort();
  }
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl() { dlclose(library_); }

  void* init(std::uint64_t id = 0xabc, int rank = 1, int size = 8, int nodes = 2) {
    void* context = nullptr;
    const auto& old = *reinterpret_cast<abi::Profiler<abi::InitV4>*>(plugin_);
    must(version_ == 4 ? old.init(&context, &mask, "world", id, nodes, size, rank, nullptr)
                       : plugin_->init(&context, id, &mask, "world", nodes, size, rank, nullptr));
    return context;
  }
  void finalize(void* context) const { must(plugin_->finalize(context)); }

  void* start(void* context, std::uint64_t type, void* parent, abi::Event event = {}) const {
    event.type = version_ == 4 ? type | 0x5a5a00 : type;  // v4's padding is not zeroed
    event.parent = parent;
    void* handle = nullptr;
    must(plugin_->start(context, &handle, &event));
    return handle;
  }
  void state(void* handle, int state, std::uint64_t argument) const {
    must(plugin_->record_state(handle, state, &argument));
  }
  void stop(void* handle) const { must(plugin_->stop(handle)); }

  // As NCCL announces an eager all-reduce.
  void* enqueue(void* context, std::uint64_t sequence, std::uint8_t channels = 2, void* stream = nullptr) const {
    void* call = version_ >= 5 ? start(context, abi::kCollApi, nullptr,
                                       {.coll_call = {.function = "AllReduce", .stream = stream}})
                               : nullptr;
    if (version_ >= 5) start(context, abi::kKernelLaunch, nullptr);
    void* group = start(context, abi::kGroup, nullptr);
    void* coll = start(context, abi::kColl, version_ >= 5 ? call : group,
                       {.coll = {sequence, "AllReduce", nullptr, nullptr, 256, 0, "ncclBfloat16", channels, 4, "RING",
                                 "LL128", group, nullptr, false, 77}});
    stop(coll);
    stop(group);
    return coll;
  }
  void* start_channel(void* context, void* coll, std::uint8_t channel, std::uint64_t stamp) const {
    return start(context, abi::kKernelCh, coll, {.kernel = {channel, stamp}});
  }
  void run_channel(void* context, void* coll, std::uint8_t channel, std::uint64_t from, std::uint64_t to) const {
    void* kernel = start_channel(context, coll, channel, from);
    state(kernel, abi::kKernelChStop, to);
    stop(kernel);
  }

  void run_step(void* context, void* transfer, int index, bool send) const {
    void* step = start(context, abi::kProxyStep, transfer, {.step = index});
    state(step, send ? abi::kSendReady : abi::kRecvPosted, 4096);
    if (send) state(step, abi::kSendReady, 4096);  // as when NCCL retries
    state(step, send ? abi::kSendPosted : abi::kRecvArrived, 4096);
    stop(step);
  }
  void run_transfer(void* context, void* coll, const abi::ProxyOp& op) const {
    void* transfer = start(context, abi::kProxyOp, coll, {.proxy_op = op});
    for (int index = 0; index < op.steps; ++index) run_step(context, transfer, index, op.is_send != 0);
    stop(transfer);
  }

  int mask = 0;

 private:
  // A callback always succeeds.
  static void must(abi::Result result) {
    if (result != abi::kSuccess) std::abort();
  }

  int version_;
  void* library_;
  abi::Profiler<abi::InitV5>* plugin_;
};

struct Outcome {
  int status = 0;
  std::string log;
  int files = 0;
  std::vector<trace::Record> records;

  template <class Type>
  std::vector<Type> all() const {
    std::vector<Type> found;
    for (const trace::Record& record : records) {
      if (const auto* one = std::get_if<Type>(&record)) found.push_back(*one);
    }
    return found;
  }
  std::vector<trace::Operation> finished() const {
    auto operations = all<trace::Operation>();
    std::erase_if(operations, [](const auto& op) { return (op.flags & trace::Operation::kOpen) != 0; });
    return operations;
  }
  int times_said(std::string_view words) const {
    int count = 0;
    for (std::size_t at = log.find(words); at != std::string::npos; at = log.find(words, at + 1)) ++count;
    return count;
  }
  bool says(std::string_view words) const { return times_said(words) > 0; }
  int warnings() const { return times_said("warning"); }
};

// Those of one process, or of all.
inline void read_traces(const std::filesystem::path& folder, Outcome& outcome, const std::string& pid = "") {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".skew" || entry.path().filename().string().find(pid) == std::string::npos)
      continue;
    ++outcome.files;
    for (ChunkCursor cursor(entry.path()); cursor.peek() != nullptr;)
      cursor.read([&](trace::Record& record) { outcome.records.push_back(record); });
  }
}

// These are for the process under test, whose alarm ends a wait in vain.
inline void await_trace(const std::function<bool(const Outcome&)>& has_come) {
  for (;; usleep(50'000)) {
    Outcome so_far;
    read_traces(environment("NCCL_SKEW_DIR"), so_far, "." + std::to_string(getpid()) + ".");
    if (has_come(so_far)) return;
  }
}

// The last finalize waits only so long, which a loaded machine may need more than.
inline void await_closed() {
  await_trace([](const Outcome& so_far) {
    const auto heartbeats = so_far.all<trace::Heartbeat>();
    return !heartbeats.empty() && heartbeats.back().closed;
  });
}

inline Outcome in_a_process(const std::function<void()>& body) {
  const sim::Scratch scratch;
  const std::string log = scratch.path() / "log";
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    if (std::freopen(log.c_str(), "w", stderr) == nullptr) std::abort();
    setenv("NCCL_SKEW_DIR", scratch.path().c_str(), 1);
    setenv("NCCL_ALLGATHERV_ENABLE", "0", 1);
    body();
    std::exit(0);
  }
  Outcome outcome;
  waitpid(child, &outcome.status, 0);
  outcome.log = (std::ostringstream() << std::ifstream(log).rdbuf()).str();
  read_traces(scratch.path(), outcome);
  return outcome;
}

}  // namespace nccl_skew::fake
