// One rank of an ordinary NCCL job, and the calls that its scenarios are made of. It checks every result. Fake device
// memory is host memory, so it is read directly.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <unistd.h>

#include <fstream>
#include <functional>

#include "support.h"

#define CHECK(call) check(static_cast<int>(call), #call)

namespace rig {

inline constexpr unsigned kLifetimeSeconds = 240;

inline void check(int result, const char* call) {
  if (result != 0) rig::die(std::string(call) + " returned " + std::to_string(result));
}

inline float value(int rank, std::size_t i) { return static_cast<float>((rank + 1) * (i % 251 + 1)); }
inline float sum(int ranks, std::size_t i) { return value(0, i) * static_cast<float>(ranks * (ranks + 1)) / 2; }

// The first rank leaves each id in a file for the others.
inline ncclUniqueId shared_id(bool first) {
  static int count = 0;
  const std::string path = std::getenv("RIG_RENDEZVOUS") + std::to_string(count++);
  ncclUniqueId id{};
  if (first) {
    CHECK(ncclGetUniqueId(&id));
    std::ofstream(path + ".new").write(id.internal, sizeof id);
    CHECK(std::rename((path + ".new").c_str(), path.c_str()));
  }
  while (!std::ifstream(path).read(id.internal, sizeof id)) usleep(1000);
  return id;
}

struct Group {
  ncclComm_t handle = nullptr;
  int rank = 0;
  int size = 0;
};

class Member {
 public:
  static constexpr std::size_t kCapacity = 1 << 20;
  static constexpr std::size_t kSmall = 1024;

  Member(int rank, int size, int steps) : steps_(steps), world_{nullptr, rank, size} {
    CHECK(cudaSetDevice(static_cast<int>(rig::setting("LOCAL_RANK"))));
    CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    CHECK(cudaMalloc(reinterpret_cast<void**>(&in_), kCapacity * sizeof(float)));
    CHECK(cudaMalloc(reinterpret_cast<void**>(&out_), kCapacity * sizeof(float)));
  }

  void end() {
    if (world_.handle != nullptr) CHECK(ncclCommDestroy(world_.handle));
    std::printf("rank %d digest %.0f\n", world_.rank, digest_);
  }

 protected:
  bool culprit() const { return world_.rank == static_cast<int>(rig::setting("RIG_CULPRIT", world_.size - 1)); }
  void enqueue_all_reduce(const Group& group) {
    CHECK(ncclAllReduce(in_, out_, kSmall, ncclFloat, ncclSum, group.handle, stream_));
  }
  void say_hanging() const { std::fprintf(stderr, "rank %d is hanging\n", world_.rank); }
  [[noreturn]] void hang() const {
    say_hanging();
    for (;;) pause();
  }

  void connect() { CHECK(ncclCommInitRank(&world_.handle, world_.size, shared_id(world_.rank == 0), world_.rank)); }

  // With RIG_HOST_DELAY_US, this host launches late; with RIG_FAULT_FILE too, only while that file exists.
  static void compute() {
    const char* fault = std::getenv("RIG_FAULT_FILE");
    const double delay = fault == nullptr || access(fault, F_OK) == 0 ? rig::setting("RIG_HOST_DELAY_US") : 0;
    usleep(static_cast<useconds_t>(rig::setting("RIG_COMPUTE_US", 2000) + delay));
  }

  // With RIG_STOP_FILE, a further all-reduce in each step tells every rank once one has seen that file.
  bool told_to_stop() {
    const char* stop = std::getenv("RIG_STOP_FILE");
    if (stop == nullptr) return false;
    in_[0] = access(stop, F_OK) == 0 ? 1 : 0;
    CHECK(ncclAllReduce(in_, out_, 1, ncclFloat, ncclSum, world_.handle, stream_));
    CHECK(cudaStreamSynchronize(stream_));
    return out_[0] > 0;
  }

  void fill(const Group& group, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      in_[i] = value(group.rank, i);
      out_[i] = -1;
    }
  }

  void expect(std::size_t count, const std::function<float(std::size_t)>& wanted) {
    CHECK(cudaStreamSynchronize(stream_));
    for (std::size_t i = 0; i < count; ++i) {
      if (out_[i] != wanted(i)) rig::die("element " + std::to_string(i) + " is wrong");
      digest_ += out_[i];
    }
  }

  void all_reduce(const Group& group, std::size_t count) {
    CHECK(cudaStreamSynchronize(stream_));
    fill(group, count);
    CHECK(ncclAllReduce(in_, out_, count, ncclFloat, ncclSum, group.handle, stream_));
    expect(count, [&](std::size_t i) { return sum(group.size, i); });
  }

  void other_collectives(std::size_t count) {
    auto [handle, rank, size] = world_;
    const Group& world = world_;
    fill(world, count * size);
    CHECK(ncclAllGather(in_, out_, count, ncclFloat, handle, stream_));
    expect(count * size, [&](std::size_t i) { return value(static_cast<int>(i / count), i % count); });
    CHECK(ncclReduceScatter(in_, out_, count, ncclFloat, ncclSum, handle, stream_));
    expect(count, [&](std::size_t i) { return sum(world.size, world.rank * count + i); });
    CHECK(ncclBroadcast(in_, out_, count, ncclFloat, size - 1, handle, stream_));
    expect(count, [&](std::size_t i) { return value(world.size - 1, i); });
    CHECK(ncclReduce(in_, out_, count, ncclFloat, ncclSum, 0, handle, stream_));
    expect(rank == 0 ? count : 0, [&](std::size_t i) { return sum(world.size, i); });
  }

  void grouped() {
    fill(world_, 3 * kSmall);
    CHECK(ncclGroupStart());
    for (std::size_t at = 0; at < 3 * kSmall; at += kSmall) {
      CHECK(ncclAllReduce(in_ + at, out_ + at, kSmall, ncclFloat, ncclSum, world_.handle, stream_));
    }
    CHECK(ncclGroupEnd());
    expect(3 * kSmall, [&](std::size_t i) { return sum(world_.size, i); });
  }

  void shift(std::size_t count) {
    const int from = (world_.rank + world_.size - 1) % world_.size;
    fill(world_, count);
    CHECK(ncclGroupStart());
    CHECK(ncclSend(in_, count, ncclFloat, (world_.rank + 1) % world_.size, world_.handle, stream_));
    CHECK(ncclRecv(out_, count, ncclFloat, from, world_.handle, stream_));
    CHECK(ncclGroupEnd());
    expect(count, [&](std::size_t i) { return value(from, i); });
  }

  void broadcast() {
    fill(world_, kSmall);
    CHECK(ncclBroadcast(in_, out_, kSmall, ncclFloat, 0, world_.handle, stream_));
    expect(kSmall, [&](std::size_t i) { return value(0, i); });
  }

  cudaGraph_t capture(const std::function<void()>& calls) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    calls();
    CHECK(cudaStreamEndCapture(stream_, &graph));
    return graph;
  }

  // For a graph that ends with a small all-reduce.
  void replay(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    fill(world_, kSmall);
    CHECK(cudaGraphLaunch(executable, stream_));
    expect(kSmall, [&](std::size_t i) { return sum(world_.size, i); });
  }

  void all_to_all(std::size_t count = kSmall) {
    fill(world_, world_.size * count);
    CHECK(ncclGroupStart());
    for (int peer = 0; peer < world_.size; ++peer) {
      CHECK(ncclSend(in_ + peer * count, count, ncclFloat, peer, world_.handle, stream_));
      CHECK(ncclRecv(out_ + peer * count, count, ncclFloat, peer, world_.handle, stream_));
    }
    CHECK(ncclGroupEnd());
    expect(world_.size * count,
           [&](std::size_t i) { return value(static_cast<int>(i / count), world_.rank * count + i % count); });
  }

  int steps_;
  Group world_;
  cudaStream_t stream_ = nullptr;
  float* in_ = nullptr;
  float* out_ = nullptr;
  double digest_ = 0;
};

}  // namespace rig
