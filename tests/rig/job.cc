// One process of an ordinary NCCL job, which knows nothing of the plugin: rig-job SCENARIO [STEPS].
// It prints a digest of its results.
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <map>
#include <utility>
#include <vector>

#include "member.h"
#include "spent.h"

namespace {

using namespace rig;

class Job : public Member {
 public:
  // With RIG_NEVER_JOINS, that rank is stuck before its first communicator.
  Job(int rank, int size, int steps) : Member(rank, size, steps) {
    if (rank == static_cast<int>(setting("RIG_NEVER_JOINS", -1))) hang();
    connect();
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
    cudaGraph_t captured = capture([&] { enqueue_all_reduce(world_); });
    for (int step = 0; step < steps_; ++step) {
      compute();
      replay(captured);
    }
    CHECK(cudaGraphDestroy(captured));
  }

  // As DDP does: many broadcasts of parameters, and one of buffers in each step.
  void broadcasts() {
    all_reduce(world_, 1);
    for (int parameter = 0; parameter < 70; ++parameter) broadcast();
    for (int step = 0; step < steps_; ++step) {
      broadcast();
      compute();
      all_reduce(world_, 70001);
      all_reduce(world_, 1);
    }
  }

  // Tokens go to their experts and back, in messages of one part and of several.
  void experts() {
    for (int step = 0; step < steps_; ++step) {
      compute();
      all_to_all();
      all_to_all(static_cast<std::size_t>(setting("RIG_ELEMENTS", 70001)));
      all_reduce(world_, 70001);
    }
  }

  // As a server does: replays among eager calls, with a broadcast in a graph and out of one.
  void serving() {
    all_reduce(world_, kSmall);
    broadcast();
    cudaGraph_t plain = capture([&] { enqueue_all_reduce(world_); });
    cudaGraph_t sampling = capture([&] {
      CHECK(ncclBroadcast(in_, out_, kSmall, ncclFloat, 0, world_.handle, stream_));
      enqueue_all_reduce(world_);
    });
    for (int step = 0; step < steps_; ++step) {
      compute();
      replay(sampling);
      all_to_all();
      broadcast();
      replay(plain);
    }
    CHECK(cudaGraphDestroy(plain));
    CHECK(cudaGraphDestroy(sampling));
  }

  // As a server with no graphs does: many small all-reduces for each token, and then it waits for them.
  void tokens() {
    constexpr int kLayers = 16;
    all_reduce(world_, 1);
    if (setting("RIG_BROADCASTS") != 0) broadcast();
    Spent before;
    for (int step = -static_cast<int>(setting("RIG_WARM_UP")); step < steps_; ++step) {
      if (step == 0) before = Spent();
      if (step % static_cast<int>(setting("RIG_EVERY", 1)) == 0) compute();
      fill(world_, 1);
      for (int layer = 0; layer < kLayers; ++layer)
        CHECK(ncclAllReduce(in_, out_, 1, ncclFloat, ncclSum, world_.handle, stream_));
      expect(1, [&](std::size_t i) { return sum(world_.size, i); });
    }
    Spent().print_since(before);
  }

  // Each of these begins between bursts.
  void tokens_then_graph() {
    tokens();
    graph();
  }
  void tokens_then_messages() {
    tokens();
    for (int step = 0; step < 8; ++step) shift(kSmall);
    all_to_all();
  }
  void tokens_then_absent() {
    tokens();
    if (!culprit()) enqueue_all_reduce(world_);
    hang();
  }

  // The culprit never calls the split that the others wait in.
  void absent_from_split() {
    train();
    if (culprit()) hang();
    say_hanging();
    ncclComm_t half = nullptr;
    CHECK(ncclCommSplit(world_.handle, world_.rank % 2, world_.rank, &half, nullptr));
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
  const std::map<std::string, void (Job::*)()> scenarios = {{"train", &Job::train},
                                                            {"every-operation", &Job::every_operation},
                                                            {"pipeline", &Job::pipeline},
                                                            {"graph", &Job::graph},
                                                            {"reload", &Job::reload},
                                                            {"abort", &Job::abort},
                                                            {"kill", &Job::kill},
                                                            {"absent", &Job::absent},
                                                            {"dies", &Job::dies},
                                                            {"stuck-gpu", &Job::stuck_gpu},
                                                            {"mismatch", &Job::mismatch},
                                                            {"cycle", &Job::cycle},
                                                            {"overlap", &Job::overlap},
                                                            {"broadcasts", &Job::broadcasts},
                                                            {"experts", &Job::experts},
                                                            {"serving", &Job::serving},
                                                            {"tokens", &Job::tokens},
                                                            {"tokens-then-graph", &Job::tokens_then_graph},
                                                            {"tokens-then-messages", &Job::tokens_then_messages},
                                                            {"tokens-then-absent", &Job::tokens_then_absent},
                                                            {"absent-from-split", &Job::absent_from_split}};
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
