// One rank of the workload that run.py starts: bench-overhead FOLDER WARMUP SAMPLES BATCH BYTES...
//
// A sample is the host's time from launching BATCH all-reduces until the stream is idle. That takes in what a profiler
// costs the launching thread, which CUDA events would miss. The rank's samples go to FOLDER/RANK.json.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

namespace {

[[noreturn]] void fail(const std::string& why) {
  std::cerr << "bench-overhead: " << why << '\n';
  _exit(1);
}

void must(cudaError_t result) {
  if (result != cudaSuccess) fail(std::string("CUDA: ") + cudaGetErrorString(result));
}
void must(ncclResult_t result) {
  if (result != ncclSuccess) fail(std::string("NCCL: ") + ncclGetErrorString(result));
}

struct Place {
  int rank;
  int ranks;
  int gpu;
};

// mpirun's variables come before Slurm's, which inside an allocation describe its daemons.
Place find_place() {
  const auto number = [](const char* name) { return std::getenv(name) != nullptr ? std::stoi(std::getenv(name)) : -1; };
  for (const Place place :
       {Place{number("RANK"), number("WORLD_SIZE"), number("LOCAL_RANK")},
        Place{number("OMPI_COMM_WORLD_RANK"), number("OMPI_COMM_WORLD_SIZE"), number("OMPI_COMM_WORLD_LOCAL_RANK")},
        Place{number("SLURM_PROCID"), number("SLURM_NTASKS"), number("SLURM_LOCALID")}}) {
    if (place.rank >= 0 && place.ranks >= 2 && place.gpu >= 0) return place;
  }
  fail("it needs two ranks or more, from run.py, mpirun or srun");
}

ncclComm_t connect(const Place& place, const std::string& folder) {
  const std::string path = folder + "/id";
  ncclUniqueId id{};
  if (place.rank == 0) {
    must(ncclGetUniqueId(&id));
    std::ofstream(path + ".new").write(id.internal, sizeof id.internal);
    if (std::rename((path + ".new").c_str(), path.c_str()) != 0) fail("cannot write " + path);
  }
  for (int waited_ms = 0; !std::ifstream(path).read(id.internal, sizeof id.internal); waited_ms += 10) {
    if (waited_ms > 180'000) fail(path + " did not appear; --dir must be shared by every host");
    usleep(10'000);
  }
  ncclComm_t communicator = nullptr;
  must(ncclCommInitRank(&communicator, place.ranks, id, place.rank));
  return communicator;
}

// NCCL runs on without a plugin that it cannot load, and the measurement would then flatter it.
std::string loaded_profiler() {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  const std::string text = maps.str();
  for (const char* name : {"skew", "empty"}) {
    if (text.find("libnccl-profiler-" + std::string(name)) != std::string::npos) return name;
  }
  return text.find("libnccl-profiler") != std::string::npos ? "other" : "none";
}

class Workload {
 public:
  Workload(const Place& place, const std::string& folder, std::size_t most_bytes) : ranks_(place.ranks) {
    int gpus = 0;
    must(cudaGetDeviceCount(&gpus));
    must(cudaSetDevice(place.gpu % std::max(gpus, 1)));
    must(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    must(cudaMalloc(&in_, most_bytes));
    must(cudaMalloc(&out_, most_bytes));
    const std::vector<float> ones(most_bytes / sizeof(float), 1);
    must(cudaMemcpyAsync(in_, ones.data(), most_bytes, cudaMemcpyHostToDevice, stream_));
    must(cudaStreamSynchronize(stream_));
    communicator_ = connect(place, folder);
  }

  // In nanoseconds for one all-reduce.
  std::vector<double> measure(std::size_t bytes, bool replay, int warmup, int samples, int batch) {
    const std::size_t count = bytes / sizeof(float);
    const auto launch = [&] {
      for (int i = 0; i < batch; ++i) must(ncclAllReduce(in_, out_, count, ncclFloat, ncclSum, communicator_, stream_));
    };
    cudaGraphExec_t executable = nullptr;
    if (replay) {
      cudaGraph_t graph = nullptr;
      must(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
      launch();
      must(cudaStreamEndCapture(stream_, &graph));
      must(cudaGraphInstantiate(&executable, graph, 0));
      graphs_.emplace_back(graph, executable);
    }
    must(cudaMemsetAsync(out_, 0, bytes, stream_));
    std::vector<double> times;
    for (int i = -warmup; i < samples; ++i) {
      const auto start = std::chrono::steady_clock::now();
      replay ? must(cudaGraphLaunch(executable, stream_)) : launch();
      must(cudaStreamSynchronize(stream_));
      if (i >= 0)
        times.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
                        batch);
    }
    float last = 0;
    must(cudaMemcpy(&last, static_cast<float*>(out_) + count - 1, sizeof last, cudaMemcpyDeviceToHost));
    if (last != static_cast<float>(ranks_)) fail("an all-reduce gave a wrong sum");
    return times;
  }

  // NCCL waits for a communicator's graphs to go.
  void end() {
    for (const auto& [graph, executable] : graphs_) {
      must(cudaGraphExecDestroy(executable));
      must(cudaGraphDestroy(graph));
    }
    must(ncclCommDestroy(communicator_));
  }

 private:
  int ranks_;
  cudaStream_t stream_ = nullptr;
  void* in_ = nullptr;
  void* out_ = nullptr;
  ncclComm_t communicator_ = nullptr;
  std::vector<std::pair<cudaGraph_t, cudaGraphExec_t>> graphs_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) fail("start it with bench/overhead/run.py");
  const std::string folder = argv[1];
  std::vector<std::size_t> sizes;
  for (int i = 5; i < argc; ++i) sizes.push_back(std::stoull(argv[i]));
  const Place place = find_place();
  Workload workload(place, folder, *std::ranges::max_element(sizes));

  int version = 0;
  must(ncclGetVersion(&version));
  std::ostringstream json;
  json << R"({"ranks": )" << place.ranks << R"(, "nccl": )" << version << R"(, "profiler": ")" << loaded_profiler()
       << R"(", "ns": {)";
  const char* comma = "";
  // Eager first, since NCCL orders every later launch against a graph once it has seen one.
  for (const bool replay : {false, true}) {
    for (const std::size_t bytes : sizes) {
      json << comma << '"' << (replay ? "graph " : "eager ") << bytes << "\": [";
      comma = "";
      for (const double time :
           workload.measure(bytes, replay, std::stoi(argv[2]), std::stoi(argv[3]), std::stoi(argv[4]))) {
        json << comma << std::fixed << time;
        comma = ", ";
      }
      json << ']';
    }
  }
  workload.end();
  std::ofstream file(folder + "/" + std::to_string(place.rank) + ".json");
  if (!(file << json.str() << "}}\n" << std::flush)) fail("cannot write in " + folder);
}
