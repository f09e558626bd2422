#include "profiler/chain.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "process/library.h"
#include "process/log.h"

namespace nccl_skew::plugin {
namespace {

constexpr int kOldestVersion = 4;
constexpr std::size_t kMaxStopped = 1 << 16;
// Their children come after their stop, and for a captured call at every replay.
constexpr std::uint64_t kParentsAfterStop =
    abi::kGroupApi | abi::kCollApi | abi::kP2pApi | abi::kColl | abi::kP2p | abi::kCopyEngineColl;

constexpr std::uint64_t events_of(int version) {
  return version == 4   ? abi::kGroupApi - 1
         : version == 5 ? abi::kCopyEngineColl - 1
         : version == 6 ? abi::kKernelPhase - 1
                        : UINT32_MAX;
}

}  // namespace

Chain::Chain(std::string name, int version, Recorder* recorder, std::uint64_t own_events)
    : name_(std::move(name)), version_(version), recorder_(recorder), own_events_(own_events) {}

void Chain::complain(const std::string& problem) {
  const std::string text = "NCCL_SKEW_CHAIN=" + name_.substr(0, 200) + " is left out: " + problem;
  if (recorder_ != nullptr) return recorder_->warn(text);
  warn_once(text);
}

bool Chain::load() {
  library_ = open_nccl_plugin("profiler", name_);
  if (library_ == nullptr) {
    complain(dlerror());
    return false;
  }
  other_ = nullptr;
  for (int version = kOldestVersion; version <= version_; ++version) {
    if (const void* table = dlsym(library_, ("ncclProfiler_v" + std::to_string(version)).c_str())) {
      other_ = static_cast<const Plugin*>(table);
      other_version_ = version;
    }
  }
  const bool ours = other_ != nullptr && other_->name != nullptr && std::strcmp(other_->name, kProfilerName) == 0;
  if (other_ != nullptr && !ours) return true;
  complain(ours ? "it is nccl-skew itself"
                : "it has no profiler interface from version 4 to this NCCL's, " + std::to_string(version_));
  dlclose(std::exchange(library_, nullptr));
  return false;
}

// The caller keeps opening and closing apart.
Handle Chain::open(Handle own, const NewCommunicator& c, int* mask) {
  if (library_ == nullptr && !load()) {
    ask_for(own_events_, recorder_, mask);
    return own;
  }
  void* context = nullptr;
  const abi::Result result =
      other_version_ == 4 ? reinterpret_cast<const abi::Profiler<abi::InitV4>*>(other_)->init(
                                &context, &other_mask_, c.name, c.id, c.nodes, c.size, c.rank, c.logger)
                          : other_->init(&context, c.id, &other_mask_, c.name, c.nodes, c.size, c.rank, c.logger);
  std::unique_lock lock(mutex_);
  nccl_mask_ = mask;
  if (result == abi::kSuccess) {
    if (own == Handle()) own = {Kind::kChained, 0, ++serial_};
    contexts_[own.pointer()] = {own, context, own};
  }
  lock.unlock();
  follow_mask();
  if (result != abi::kSuccess) complain("its init failed with error " + std::to_string(result));
  return own;
}

void Chain::close(Handle context) {
  std::unique_lock lock(mutex_);
  const auto node = contexts_.extract(context.pointer());
  if (!node) return;
  std::erase_if(events_, [&](const auto& entry) { return entry.second.context == context; });
  const bool last = contexts_.empty();
  if (last) nccl_mask_ = nullptr;
  lock.unlock();
  if (node.mapped().other != nullptr) other_->finalize(node.mapped().other);
  // As NCCL does, since a plugin may count on starting afresh.
  if (last) dlclose(std::exchange(library_, nullptr));
}

void Chain::follow_mask() {
  const std::lock_guard lock(mutex_);
  followed_mask_ = __atomic_load_n(&other_mask_, __ATOMIC_RELAXED);
  if (nccl_mask_ == nullptr) return;
  ask_for(own_events_ | (static_cast<unsigned>(followed_mask_) & events_of(other_version_)), recorder_, nccl_mask_);
}

// A handle that is not in the table is ours alone.
Chain::Pair Chain::find(Handle handle) {
  const std::lock_guard lock(mutex_);
  const auto found = events_.find(handle.pointer());
  return found != events_.end() ? found->second : Pair{handle};
}

// With PXN the context is another process's. NCCL would pass that address on; one of the plugin's own is safer.
Chain::Pair Chain::other_context(Handle context, const Pair& parent, bool foreign) {
  const std::lock_guard lock(mutex_);
  if (parent.type == abi::kProxyOp || parent.type == abi::kProxyStep) context = parent.context;
  const auto found = foreign ? contexts_.begin() : contexts_.find(context.pointer());
  return found != contexts_.end() ? found->second : Pair{};
}

// Later versions only append to an event, so it is changed in place and put back.
void* Chain::start_other(void* context, abi::Event& event, std::uint64_t type, void* parent) {
  void* no_group = nullptr;
  void*& group = version_ < 5         ? no_group
                 : type == abi::kColl ? event.coll.group
                 : type == abi::kP2p  ? event.p2p.group
                                      : no_group;
  const bool in_group = &group != &no_group;
  void* const nccl_group = std::exchange(group, in_group ? find(Handle(group)).other : nullptr);
  void* const nccl_parent = std::exchange(event.parent, other_version_ == 4 && in_group ? group : parent);
  void* handle = nullptr;
  other_->start(context, &handle, &event);
  event.parent = nccl_parent;
  group = nccl_group;
  return handle;
}

// An operation keeps our own handle, which with PXN is read in another process.
Handle Chain::remember(const Pair& pair) {
  const std::lock_guard lock(mutex_);
  const Handle handle = pair.own.kind() == Kind::kOperation ? pair.own : Handle(Kind::kChained, 0, ++serial_);
  events_[handle.pointer()] = pair;
  return handle;
}

Handle Chain::start(Handle context, abi::Event& event, Start* own_start) {
  const std::uint64_t type = version_ == 4 ? event.type_v4 : event.type;
  const bool foreign = type == abi::kProxyOp && event.proxy_op.pid != getpid();
  const Pair parent = foreign ? Pair{Handle(event.parent)} : find(Handle(event.parent));
  Pair pair{.type = type};
  if (recorder_ != nullptr && (own_events_ & type) != 0) {
    void* const nccl_parent = std::exchange(event.parent, parent.own.pointer());
    pair.own = own_start(*recorder_, context, event);
    event.parent = nccl_parent;
  }

  const Pair communicator = other_context(context, parent, foreign);
  if (communicator.own == Handle()) return pair.own;
  const int mask = __atomic_load_n(&other_mask_, __ATOMIC_RELAXED);
  if (mask != followed_mask_) follow_mask();
  if ((abi::with_ancestors(static_cast<unsigned>(mask)) & events_of(other_version_) & type) == 0) return pair.own;
  pair.context = communicator.own;
  pair.captured =
      (type == abi::kCollApi && event.coll_call.captured) || (type == abi::kP2pApi && event.p2p_call.captured);
  pair.other = start_other(communicator.other, event, type, parent.other);
  try {
    return pair.other != nullptr ? remember(pair) : pair.own;
  } catch (const std::bad_alloc&) {
    return pair.own;
  }
}

Handle Chain::record_state(Handle handle, int state, abi::StateArgument* argument) {
  const Pair pair = find(handle);
  if (pair.other != nullptr) other_->record_state(pair.other, state, argument);
  return pair.own;
}

Handle Chain::stop(Handle handle) {
  const Pair pair = find(handle);
  if (pair.other == nullptr) return pair.own;
  other_->stop(pair.other);
  const std::lock_guard lock(mutex_);
  if ((pair.type & kParentsAfterStop) != 0) {
    std::deque<Handle>& stopped = stopped_[pair.captured ? 1 : 0];
    try {
      stopped.push_back(handle);
    } catch (const std::bad_alloc&) {
      return pair.own;
    }
    if (stopped.size() <= kMaxStopped) return pair.own;
    handle = stopped.front();
    stopped.pop_front();
  }
  events_.erase(handle.pointer());
  return pair.own;
}

}  // namespace nccl_skew::plugin
