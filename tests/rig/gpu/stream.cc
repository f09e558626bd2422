// Streams, events and graphs. A stream is a thread with a queue. A graph is its captured work in the order of capture,
// which respects every dependency.
#include "gpu/stream.h"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <thread>

#include "gpu/device.h"

using rig::Work;

struct CUuserObject_st {
  void* argument;
  cudaHostFn_t destroy;
};

struct CUgraph_st {
  unsigned long long id = 0;
  bool capturing = true;
  std::vector<Work> work;
  std::vector<CUuserObject_st> objects;
};

struct CUevent_st {
  std::shared_future<void> reached;
  CUgraph_st* graph = nullptr;  // when it was last recorded in a capture
};

struct CUstream_st {
 public:
  CUstream_st() : worker_([this] { run(); }) {}
  CUstream_st(const CUstream_st&) = delete;
  CUstream_st& operator=(const CUstream_st&) = delete;
  ~CUstream_st() {
    push(nullptr);
    worker_.join();
  }

  void push(Work work) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    changed_.notify_all();
  }
  bool idle() {
    const std::lock_guard lock(mutex_);
    return queue_.empty();
  }
  void drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return queue_.empty(); });
  }
  void join(CUgraph_st* graph) { graph_ = graph; }
  CUgraph_st* capture() const { return graph_ != nullptr && graph_->capturing ? graph_ : nullptr; }

 private:
  void run() {
    pthread_setname_np(pthread_self(), "rig stream");
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return !queue_.empty(); });
      const Work work = std::move(queue_.front());
      if (!work) return;
      lock.unlock();
      work();
      lock.lock();
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  CUgraph_st* graph_ = nullptr;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> queue_;
  std::thread worker_;
};

namespace {

struct Registry {
  std::mutex mutex;
  std::map<cudaStream_t, std::shared_ptr<CUstream_st>> streams;
  std::deque<CUgraph_st> graphs;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::shared_ptr<CUstream_st> stream_of(cudaStream_t handle) {
  const std::lock_guard lock(registry().mutex);
  auto& stream = registry().streams[handle <= cudaStreamPerThread ? nullptr : handle];
  if (!stream) stream = std::make_shared<CUstream_st>();
  return stream;
}

CUevent_st state_of(cudaEvent_t event) {
  const std::lock_guard lock(registry().mutex);
  return *event;
}

// NCCL passes the dependencies only back to us, so there are none to report.
cudaError_t capture_info(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                         cudaGraph_t* graph, size_t* dependencies) {
  CUgraph_st* capture = stream_of(stream)->capture();
  *status = capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  if (id != nullptr && capture != nullptr) *id = capture->id;
  if (graph != nullptr) *graph = capture;
  if (dependencies != nullptr) *dependencies = 0;
  return cudaSuccess;
}

}  // namespace

void rig::enqueue(cudaStream_t stream, Work work) {
  const auto target = stream_of(stream);
  if (CUgraph_st* graph = target->capture()) {
    graph->work.push_back(std::move(work));
  } else {
    target->push(std::move(work));
  }
}

RIG_API cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned) {
  auto stream = std::make_shared<CUstream_st>();
  *handle = stream.get();
  const std::lock_guard lock(registry().mutex);
  registry().streams[*handle] = std::move(stream);
  return cudaSuccess;
}

RIG_API cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  const auto joined_after_unlocking = stream_of(handle);
  const std::lock_guard lock(registry().mutex);
  registry().streams.erase(handle);
  return cudaSuccess;
}

RIG_API cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  stream_of(stream)->drain();
  return cudaSuccess;
}

RIG_API cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return stream_of(stream)->idle() ? cudaSuccess : cudaErrorNotReady;
}

RIG_API cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  *id = reinterpret_cast<std::uintptr_t>(stream);
  return cudaSuccess;
}

RIG_API cudaError_t cudaDeviceSynchronize() {
  std::unique_lock lock(registry().mutex);
  const auto streams = registry().streams;
  lock.unlock();
  for (const auto& [handle, stream] : streams) stream->drain();
  return cudaSuccess;
}

RIG_API cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  rig::enqueue(stream, [=] { function(argument); });
  return cudaSuccess;
}

RIG_API cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

RIG_API cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

RIG_API cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

RIG_API cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const auto stream = stream_of(handle);
  const auto reached = std::make_shared<std::promise<void>>();
  const std::lock_guard lock(registry().mutex);
  event->graph = stream->capture();
  if (event->graph == nullptr) {
    event->reached = reached->get_future().share();
    stream->push([reached] { reached->set_value(); });
  }
  return cudaSuccess;
}

RIG_API cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (const auto reached = state_of(event).reached; reached.valid()) reached.wait();
  return cudaSuccess;
}

RIG_API cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto reached = state_of(event).reached;
  return reached.valid() && reached.wait_for(std::chrono::seconds(0)) != std::future_status::ready ? cudaErrorNotReady
                                                                                                   : cudaSuccess;
}

RIG_API cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const CUevent_st state = state_of(event);
  if (state.graph != nullptr && state.graph->capturing) {
    stream_of(stream)->join(state.graph);
  } else if (state.reached.valid()) {
    rig::enqueue(stream, [reached = state.reached] { reached.wait(); });
  }
  return cudaSuccess;
}

RIG_API cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode) {
  const auto stream = stream_of(handle);
  const std::lock_guard lock(registry().mutex);
  stream->join(&registry().graphs.emplace_back(CUgraph_st{.id = registry().graphs.size() + 1}));
  return cudaSuccess;
}

RIG_API cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = stream_of(stream)->capture();
  (*graph)->capturing = false;
  return cudaSuccess;
}

RIG_API cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = reinterpret_cast<cudaGraphExec_t>(graph);
  return cudaSuccess;
}

RIG_API cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const Work& work : reinterpret_cast<cudaGraph_t>(executable)->work) rig::enqueue(stream, work);
  return cudaSuccess;
}

RIG_API cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return cudaSuccess; }  // the graph stands in for it

RIG_API cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  for (const CUuserObject_st& object : graph->objects) object.destroy(object.argument);
  graph->objects.clear();
  return cudaSuccess;
}

RIG_API cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* argument, cudaHostFn_t destroy, unsigned,
                                         unsigned) {
  *object = new CUuserObject_st{argument, destroy};
  return cudaSuccess;
}

RIG_API cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned, unsigned) {
  graph->objects.push_back(*object);
  delete object;
  return cudaSuccess;
}

RIG_API cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return capture_info(stream, status, nullptr, nullptr, nullptr);
}

RIG_API cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                             unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t**,
                                             const cudaGraphEdgeData**, size_t* count) {
  return capture_info(stream, status, id, graph, count);
}

RIG_API cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                                unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t**,
                                                size_t* count) {
  return capture_info(stream, status, id, graph, count);
}

RIG_API cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
RIG_API cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t*, cudaGraph_t, const cudaGraphNode_t*, size_t,
                                                cudaEvent_t) {
  return cudaSuccess;
}
RIG_API cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t, cudaGraphNode_t*, const cudaGraphEdgeData*,
                                                        size_t, unsigned) {
  return cudaSuccess;
}
