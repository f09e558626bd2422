// One process of an ordinary NCCL job, which knows nothing of the plugin: rig-job SCENARIO [STEPS].
// It checks every result, and prints a digest of them. Fake device memory is host memory, so it is read directly.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "support.h"

#define CHECK(call) check(static_cast<int>(call), #call)

namespace {

constexpr unsigned kLifetimeSeconds = 240;

void check(int result, const char* call) {
  if (result != 0) rig::die(std::string(call) + " returned " + std::to_string(result));
}

float value(int rank, std::size_t i) { return static_cast<float>((rank + 1) * (i % 251 + 1)); }
float sum(int ranks, std::size_t i) { return value(0, i) * static_cast<float>(ranks * (ranks + 1)) / 2; }

// The first rank leaves each id in a file for the others.
ncclUniqueId shared_id(bool first) {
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

class Job {
 public:
  static constexpr std::size_t kCapacity = 1 << 20;
  static constexpr std::size_t kSmall = 1024;

  Job(int rank, int size, int steps) : steps_(steps), world_{nullptr, rank, size} {
    CHECK(cudaSetDevice(static_cast<int>(rig::setting("LOCAL_RANK"))));
    CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    CHECK(cudaMalloc(reinterpret_cast<void**>(&in_), kCapacity * sizeof(float)));
    CHECK(cudaMalloc(reinterpret_cast<void**>(&out_), kCapacity * sizeof(float)));
    connect();
  }

  void end() {
    if (world_.handle != nullptr) CHECK(ncclCommDestroy(world_.handle));
    std::printf("rank %d digest %.0f\n", world_.rank, digest_);
  }

  // Compute, then a gradient all-reduce and a small one for the loss.
  void train() {
    for (int step = 0; step < steps_; ++step) {
      compute();
      all_reduce(world_, static_cast<std::size_t>(rig::setting("RIG_ELEMENTS", 8192)));
      all_reduce(world_, 1);
      if (told_to_stop()) return;
    }
  }

  void every_operation() {
    Group half{nullptr, world_.rank / 2, (world_.size + 1 - world_.rank % 2) / 2};
    CHECK(ncclCommSplit(world_.handle, world_.rank % 2, world_.rank, &half.handle, nullptr));
    for (int step = 0; step < steps_; ++step) {
      const std::size_t count = step % 2 == 0 ? 1001 : 70001;
      all_reduce(world_, count);
      other_collectives(count);
      grouped();
      shift(count);
      all_to_all();
      all_reduce(half, count);
    }
    CHECK(ncclCommDestroy(half.handle));
  }

  // Each rank passes its work on to the next, and then all meet.
  void pipeline() {
    for (int step = 0; step < steps_; ++step) {
      if (world_.rank > 0) CHECK(ncclRecv(out_, kSmall, ncclFloat, world_.rank - 1, world_.handle, stream_));
      CHECK(cudaStreamSynchronize(stream_));
      compute();
      if (world_.rank + 1 < world_.size)
        CHECK(ncclSend(in_, kSmall, ncclFloat, world_.rank + 1, world_.handle, stream_));
      all_reduce(world_, 1);
    }
  }

  // As DDP does: each layer's gradients are reduced on a side stream, under the next layer's compute.
  void overlap() {
    constexpr std::size_t kLayers = 4;
    constexpr std::size_t kBucket = 4096;
    const cudaHostFn_t layer = [](void*) { usleep(static_cast<useconds_t>(rig::setting("RIG_LAYER_US", 20'000))); };
    cudaStream_t compute_stream = nullptr;
    cudaEvent_t computed = nullptr;
    CHECK(cudaStreamCreateWithFlags(&compute_stream, cudaStreamNonBlocking));
    CHECK(cudaEventCreate(&computed));
    all_reduce(world_, 1);
    const auto begin = std::chrono::steady_clock::now();
    for (int step = 0; step < steps_; ++step) {
      compute();
      fill(world_, kLayers * kBucket);
      CHECK(cudaLaunchHostFunc(compute_stream, layer, nullptr));  // the forward pass
      for (std::size_t at = 0; at < kLayers * kBucket; at += kBucket) {
        CHECK(cudaLaunchHostFunc(compute_stream, layer, nullptr));
        CHECK(cudaEventRecord(computed, compute_stream));
        CHECK(cudaStreamWaitEvent(stream_, computed, 0));
        CHECK(ncclAllReduce(in_ + at, out_ + at, kBucket, ncclFloat, ncclSum, world_.handle, stream_));
      }
      expect(kLayers * kBucket, [&](std::size_t i) { return sum(world_.size, i); });
    }
    std::printf("took %f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count());
  }

  void graph() {
    all_reduce(world_, kSmall);
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    CHECK(ncclAllReduce(in_, out_, kSmall, ncclFloat, ncclSum, world_.handle, stream_));
    CHECK(cudaStreamEndCapture(stream_, &captured));
    CHECK(cudaGraphInstantiate(&executable, captured, 0));
    for (int step = 0; step < steps_; ++step) {
      compute();
      fill(world_, kSmall);
      CHECK(cudaGraphLaunch(executable, stream_));
      expect(kSmall, [&](std::size_t i) { return sum(world_.size, i); });
    }
    CHECK(cudaGraphDestroy(captured));
  }

  // NCCL unloads its plugins between the two communicators. A data loader is forked meanwhile.
  void reload() {
    train();
    const pid_t loader = fork();
    if (loader == 0) std::exit(0);
    int status = -1;
    waitpid(loader, &status, 0);
    CHECK(status);
    CHECK(ncclCommDestroy(world_.handle));
    connect();
    train();
  }

  // One rank, by default the last, never joins the final all-reduce.
  void strand() {
    train();
    if (!culprit()) enqueue_all_reduce(world_);
    sleep(2);
  }

  void abort() {
    strand();
    CHECK(ncclCommAbort(std::exchange(world_.handle, nullptr)));
  }

  void kill() {
    strand();
    sleep(culprit() ? 1 : 0);
    std::raise(SIGKILL);
  }

  // The rank RIG_CULPRIT never calls the final all-reduce.
  void absent() {
    train();
    if (!culprit()) enqueue_all_reduce(world_);
    hang();
  }

  // It is killed instead, once its trace has been flushed.
  void dies() {
    train();
    if (!culprit()) enqueue_all_reduce(world_);
    say_hanging();
    if (!culprit()) hang();
    sleep(1);
    std::raise(SIGKILL);
  }

  // It has called, but its stream never gets to the kernel.
  void stuck_gpu() {
    train();
    const cudaHostFn_t never_returns = [](void*) { sleep(kLifetimeSeconds); };
    if (culprit()) CHECK(cudaLaunchHostFunc(stream_, never_returns, nullptr));
    enqueue_all_reduce(world_);
    hang();
  }

  // It calls another function than the rest.
  void mismatch() {
    train();
    CHECK(ncclAllGather(in_, out_, kSmall, ncclFloat, world_.handle, stream_));
    CHECK(cudaStreamSynchronize(stream_));
    if (culprit()) {
      CHECK(ncclAllGather(in_, out_, kSmall, ncclFloat, world_.handle, stream_));
    } else {
      enqueue_all_reduce(world_);
    }
    hang();
  }

  // It uses two communicators in the opposite order to the rest, on one stream.
  void cycle() {
    Group twin = world_;
    CHECK(ncclCommSplit(world_.handle, 0, world_.rank, &twin.handle, nullptr));
    all_reduce(twin, kSmall);
    train();
    enqueue_all_reduce(culprit() ? twin : world_);
    enqueue_all_reduce(culprit() ? world_ : twin);
    hang();
  }

 private:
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

  void all_to_all() {
    fill(world_, world_.size * kSmall);
    CHECK(ncclGroupStart());
    for (int peer = 0; peer < world_.size; ++peer) {
      CHECK(ncclSend(in_ + peer * kSmall, kSmall, ncclFloat, peer, world_.handle, stream_));
      CHECK(ncclRecv(out_ + peer * kSmall, kSmall, ncclFloat, peer, world_.handle, stream_));
    }
    CHECK(ncclGroupEnd());
    expect(world_.size * kSmall,
           [&](std::size_t i) { return value(static_cast<int>(i / kSmall), world_.rank * kSmall + i % kSmall); });
  }

  int steps_;
  Group world_;
  cudaStream_t stream_ = nullptr;
  float* in_ = nullptr;
  float* out_ = nullptr;
  double digest_ = 0;
};

// One thread drives every GPU, as inference servers and NCCL's own examples do.
void one_process(int gpus, int steps) {
  std::vector<ncclComm_t> communicators(gpus);
  std::vector<cudaStream_t> streams(gpus);
  std::vector<float*> buffers(gpus);
  CHECK(ncclCommInitAll(communicators.data(), gpus, nullptr));
  for (int i = 0; i < gpus; ++i) {
    CHECK(cudaSetDevice(i));
    CHECK(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    CHECK(cudaMalloc(reinterpret_cast<void**>(&buffers[i]), sizeof(float)));
  }
  for (int step = 0; step < steps; ++step) {
    CHECK(ncclGroupStart());
    for (int i = 0; i < gpus; ++i) {
      *buffers[i] = value(i, 0);
      CHECK(ncclAllReduce(buffers[i], buffers[i], 1, ncclFloat, ncclSum, communicators[i], streams[i]));
    }
    CHECK(ncclGroupEnd());
    for (int i = 0; i < gpus; ++i) {
      CHECK(cudaStreamSynchronize(streams[i]));
      CHECK(*buffers[i] != sum(gpus, 0));
    }
  }
  for (ncclComm_t communicator : communicators) CHECK(ncclCommDestroy(communicator));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (Job::*)()> scenarios = {
      {"train", &Job::train},       {"every-operation", &Job::every_operation},
      {"pipeline", &Job::pipeline}, {"graph", &Job::graph},
      {"reload", &Job::reload},     {"abort", &Job::abort},
      {"kill", &Job::kill},         {"absent", &Job::absent},
      {"dies", &Job::dies},         {"stuck-gpu", &Job::stuck_gpu},
      {"mismatch", &Job::mismatch}, {"cycle", &Job::cycle},
      {"overlap", &Job::overlap}};
  const std::string name = argc > 1 ? argv[1] : "";
  const int steps = argc > 2 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 10;
  alarm(kLifetimeSeconds);
  if (name == "one-process") {
    one_process(static_cast<int>(rig::setting("RIG_GPUS", 2)), steps);
    return 0;
  }
  if (!scenarios.contains(name)) {
    std::fputs("usage: rig-job SCENARIO [STEPS], started by rig.py\n", stderr);
    return 2;
  }
  Job job(static_cast<int>(rig::setting("RANK")), static_cast<int>(rig::setting("WORLD_SIZE", 1)), steps);
  (job.*scenarios.at(name))();
  job.end();
}
