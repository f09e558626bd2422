// Plays NCCL's part towards the real plugin library, in a process of its own, and reads back what it recorded.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "abi/profiler.h"
#include "read/chunk_cursor.h"
#include "sim/scratch.h"

namespace nccl_skew::fake {

namespace abi = nccl_skew::abi;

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

  void* init(std::uint64_t id = 0xabc, int rank = 1) {
    void* context = nullptr;
    const auto& old = *reinterpret_cast<abi::Profiler<abi::InitV4>*>(plugin_);
    must(version_ == 4 ? old.init(&context, &mask, "world", id, 2, 8, rank, nullptr)
                       : plugin_->init(&context, id, &mask, "world", 2, 8, rank, nullptr));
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
  void* enqueue(void* context, std::uint64_t sequence, std::uint8_t channels = 2) const {
    void* call = version_ >= 5 ? start(context, abi::kCollApi, nullptr, {.coll_call = {"AllReduce"}}) : nullptr;
    if (version_ >= 5) start(context, abi::kKernelLaunch, nullptr);
    void* group = start(context, abi::kGroup, nullptr);
    void* coll = start(context, abi::kColl, version_ >= 5 ? call : group,
                       {.coll = {sequence, "AllReduce", nullptr, nullptr, 256, 0, "ncclBfloat16", channels, 4, "RING",
                                 "LL128", nullptr, nullptr, false, 77}});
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
  int warnings() const {
    int count = 0;
    for (std::size_t at = log.find("warning"); at != std::string::npos; at = log.find("warning", at + 1)) ++count;
    return count;
  }
};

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
  for (const auto& entry : std::filesystem::directory_iterator(scratch.path())) {
    if (entry.path().extension() != ".skew") continue;
    ++outcome.files;
    for (ChunkCursor cursor(entry.path()); cursor.peek() != nullptr;)
      cursor.read([&](trace::Record& record) { outcome.records.push_back(record); });
  }
  return outcome;
}

}  // namespace nccl_skew::fake
