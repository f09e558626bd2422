#include "record/recorder.h"

#include <sys/random.h>

#include <algorithm>
#include <bit>

#include "nccl_skew/clock/system_clock.h"
#include "nccl_skew/sampling.h"
#include "process/log.h"
#include "process/thread.h"

namespace nccl_skew::plugin {
namespace {

constexpr Nanos kBusyPause = 10 * kMillisecond;
constexpr Nanos kIdlePause = 100 * kMillisecond;
constexpr Nanos kIdleAfter = 1 * kSecond;
constexpr Nanos kClockInterval = 90 * kMillisecond;
constexpr Nanos kSamplingWindow = 250 * kMillisecond;
constexpr std::int64_t kStepsQueued = sampling::kStepsPerSecond;  // four windows' worth, which shows the pace

std::uint64_t random_stream_id() {
  std::uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
    id = static_cast<std::uint64_t>(system_now().ns ^ raw_now().ns << 20);
  return id;
}

}  // namespace

Recorder::Recorder(const Settings& settings, const trace::Process& process, NcclTraits nccl)
    : bursts_(process.kernel_stamps && !nccl.hides_captures ? settings.budget : 0, counters_.stamps_withheld),
      nccl_(nccl),
      pid_(process.pid),
      level_(settings.level),
      stream_(random_stream_id()),
      outputs_(settings.directory, process, stream_),
      out_(stream_,
           [this](trace::Section section, std::string chunk) { return outputs_.offer(section, std::move(chunk)); }),
      assembler_(out_) {
  g_progress.clear();
  requests_.records.emplace_back(process);
  for (const auto make : {make_clock_sampler, make_activity_sampler, make_hardware_sampler, make_net_sampler}) {
    if (auto sampler = make(*this, process)) samplers_.push_back(std::move(sampler));
  }
  if (settings.threads) samplers_.push_back(make_host_sampler(*this, threads_, counters_.operations));
}

// The writer sleeps until there is a communicator or a rendezvous, so the outputs are ready before it needs them.
bool Recorder::start() {
  if (!start_background_thread("nccl-skew", [this] { run(); })) return false;
  outputs_.start();
  return true;
}

// Where CUDA cannot name the GPU, the rank's number stands in: a process that holds several ranks of one
// communicator has as many GPUs.
std::uint32_t Recorder::add_gpu(trace::Gpu gpu, std::uint64_t communicator) {
  const auto held = std::ranges::count_if(slots_, [&](const auto& s) { return s.serial != 0 && s.id == communicator; });
  const auto known = std::ranges::find(gpus_, gpu.uuid, &trace::Gpu::uuid) - gpus_.begin();
  gpu.index = static_cast<std::uint32_t>(gpu.uuid.empty() ? std::min(held, std::ssize(gpus_)) : known);
  if (gpu.index == gpus_.size()) {
    gpus_.push_back(gpu);
    attended_.push_back(false);
    requests_.records.emplace_back(gpu);
  }
  return gpu.index;
}

std::optional<trace::Rendezvous> Recorder::split_of(const void* parent) {
  // NCCL's place for a context is within its communicator, which is smaller than this.
  constexpr std::uintptr_t kLargest = 4 << 20;
  const auto offset = [&](const CommunicatorSlot& slot) {
    return slot.serial == 0 ? UINTPTR_MAX
                            : reinterpret_cast<std::uintptr_t>(slot.context) - reinterpret_cast<std::uintptr_t>(parent);
  };
  const std::lock_guard lock(mutex_);
  CommunicatorSlot& slot = *std::ranges::min_element(slots_, {}, offset);
  if (offset(slot) > kLargest) return std::nullopt;
  return trace::Rendezvous{
      .id = slot.id * 0x9e3779b97f4a7c15 + ++slot.splits, .rank = slot.rank, .size = slot.size, .gpu = slot.gpu};
}

void Recorder::begin_waiting(trace::Rendezvous& rendezvous, const std::optional<trace::Gpu>& gpu) {
  const std::lock_guard lock(mutex_);
  if (gpu) rendezvous.gpu = add_gpu(*gpu, rendezvous.id);
  requests_.records.emplace_back(rendezvous);
  ++waiting_;
  changed_.notify_all();
}

void Recorder::end_waiting(const trace::Rendezvous& rendezvous) {
  std::unique_lock lock(mutex_);
  requests_.records.emplace_back(rendezvous);
  --waiting_;
  if (busy()) return;
  lock.unlock();
  write_out();
}

Handle Recorder::open(trace::Communicator communicator, trace::Gpu gpu, int* mask, void** context, bool rings_follow) {
  std::unique_lock lock(mutex_);
  auto* slot = std::find_if(slots_.begin(), slots_.end(), [](const auto& s) { return s.serial.load() == 0; });
  if (slot == slots_.end()) return {};

  gpu.index = add_gpu(gpu, communicator.id);
  const bool new_gpu = !attended_[gpu.index];
  attended_[gpu.index] = true;

  const std::int32_t size = std::clamp(communicator.size, 1, 1 << 24);
  if (slot->capacity < size) {
    slot->capacity = static_cast<std::int32_t>(std::bit_ceil(static_cast<std::uint32_t>(size)));
    ordinal_tables_.push_back(
        std::make_unique<std::atomic<std::uint64_t>[]>(2 * static_cast<std::size_t>(slot->capacity)));
    slot->ordinals = ordinal_tables_.back().get();
  }
  for (std::int32_t i = 0; i < 2 * size; ++i) slot->ordinals.load()[i].store(0, std::memory_order_relaxed);
  slot->id = communicator.id;
  slot->gpu = communicator.gpu = gpu.index;
  slot->rank = communicator.rank;
  slot->size = size;
  slot->one_host = communicator.nodes == 1;
  slot->stamps_shifted = false;
  slot->mask = mask;
  slot->context = context;
  slot->polling = rings_follow ? CommunicatorSlot::Polling::kAligned : CommunicatorSlot::Polling::kUnknownLayout;
  slot->ordinal = slot->splits = 0;
  slot->holes = slot->gaps = 0;
  slot->holes_replayed = slot->garbled = slot->captured = slot->in_gap = slot->miscounted = false;
  slot->serial = communicator.index = ++opened_;

  // One mask serves all of a process's GPUs. From 2.31 NCCL's polling loses its place at an unstamped work.
  if (gpu.index > 0 || (nccl_.stamp_thread && !rings_follow)) bursts_.give_up();

  requests_.records.emplace_back(communicator);
  ++live_;
  changed_.notify_all();
  const Handle handle{Kind::kContext, static_cast<std::uint64_t>(slot - slots_.begin()), opened_};
  lock.unlock();
  for (const auto& sampler : samplers_) {
    if (new_gpu) sampler->attend(gpu);
    sampler->join(communicator);
  }
  return handle;
}

void Recorder::close(Handle context) {
  if (find(context) != nullptr) rings_.forget(static_cast<std::uint32_t>(context.serial()));
  {
    const std::lock_guard lock(mutex_);
    CommunicatorSlot* slot = find(context);
    if (slot == nullptr) return;
    slot->serial = 0;
    requests_.closed.push_back({static_cast<std::uint32_t>(context.serial()), raw_now()});
    --live_;
    if (busy()) return;
  }
  write_out();  // the process may now leave through _exit
}

void Recorder::finish() {
  exiting_ = true;
  write_out();
}

// There is one deadline. Each stage has its share, and what it leaves over goes to the next.
void Recorder::write_out() {
  const RawTime start = raw_now();
  const auto by = [&](int percent) { return start + kExitPatience * percent / 100; };
  for (const auto& sampler : samplers_) sampler->finish(by(20));
  std::unique_lock lock(mutex_);
  const std::uint64_t ticket = ++finishes_asked_;
  requests_.finish = true;
  changed_.notify_all();
  changed_.wait_for(lock, std::chrono::nanoseconds(by(50) - raw_now()), [&] { return finishes_done_ >= ticket; });
  lock.unlock();
  outputs_.await_written(by(60), by(100));
}

void Recorder::post(trace::Record record) {
  const std::lock_guard lock(mutex_);
  constexpr std::size_t kMaxWaiting = 4096;  // the writer sleeps while there is no communicator
  if (requests_.records.size() < kMaxWaiting) {
    requests_.records.push_back(std::move(record));
  } else {
    counters_.dropped_events.fetch_add(1, std::memory_order_relaxed);
  }
}

void Recorder::warn(const std::string& text) {
  if (warn_once(text)) post(trace::Note{raw_now(), text});
}

bool Recorder::active() {
  const std::lock_guard lock(mutex_);
  return busy();
}

// A backlog is taken in passes, so that its operations are not all held open at once.
bool Recorder::drain(bool last) {
  constexpr std::uint32_t kBlocksInAPass = 32;
  const auto consume = [this](std::span<const std::byte> events) { assembler_.consume(events); };
  bool busy = false;
  for (std::uint32_t taken = 0; taken <= QueuePool::kBlocks; taken += kBlocksInAPass) {
    const std::size_t bytes = threads_.drain(consume, kBlocksInAPass);
    assembler_.settle();
    busy = busy || bytes > 0;
    if (bytes < (kBlocksInAPass - 2) * QueuePool::kBlockBytes) break;  // no queue can have had more
  }
  assembler_.pair(rings_, last);
  return busy;
}

// The share is halved as soon as a window's steps are used up, and doubled only after a quiet window.
void Recorder::adapt_sampling(RawTime now) {
  if (level_ != Level::kSampled) return;
  constexpr std::uint64_t kAllowed = sampling::kStepsPerSecond * kSamplingWindow / kSecond;
  const Nanos elapsed = std::max<Nanos>(now - sampling_window_, 1);
  const std::uint64_t steps = assembler_.transfers().steps();
  const std::uint64_t rate = steps * kSamplingWindow / static_cast<std::uint64_t>(elapsed);
  const unsigned shift = counters_.sampling_shift;
  if (steps > kAllowed && !std::exchange(thinned_, true))
    counters_.sampling_shift =
        std::min(shift + static_cast<unsigned>(std::bit_width(rate / kAllowed)), sampling::kMaxShift);
  if (elapsed < kSamplingWindow) return;
  if (!std::exchange(thinned_, false) && rate < kAllowed / 4 && shift > 0) counters_.sampling_shift = shift - 1;
  assembler_.transfers().allow_steps(kAllowed);
  counters_.steps_left = kStepsQueued;
  sampling_window_ = now;
}

void Recorder::warn_of_conditions() {
  if (counters_.stamps_withdrawn && !std::exchange(warned_.withdrawal, true)) warn(kStampsUnsafe);
  if (assembler_.lost_a_communicator() && !std::exchange(warned_.rings, true)) {
    warn(
        "a communicator's GPU stamps can no longer be told apart, as after broadcasts from several roots in one "
        "group, so its later operations have none");
  }
  if (counters_.graph_seen && !counters_.stamps_withheld && !std::exchange(warned_.graphs, true))
    warn("CUDA graphs are in use: to give GPU stamps, NCCL adds a host callback to each captured launch");
  if (counters_.captured_unstamped && !std::exchange(warned_.unstamped_graph, true)) {
    warn(
        "a CUDA graph's capture began between bursts of stamps, so its first collective is never seen; "
        "NCCL_SKEW_BUDGET=off would show it");
  }
  const bool dropped = counters_.dropped_operations + counters_.dropped_events + out_.lost_operations() > 0;
  if (dropped && !outputs_.failed() && !std::exchange(warned_.drops, true))
    warn_once("events come faster than they can be written; some are dropped, and counted in the trace");
}

void Recorder::flush(bool closed) {
  if (closed) assembler_.close_all();
  assembler_.checkpoint(closed);
  out_.flush();  // first, so that the heartbeat counts what this loses
  out_.add(clock::sample_system_clock());
  out_.add(trace::Heartbeat{
      .at = raw_now(),
      .operations = counters_.operations,
      .dropped_operations = counters_.dropped_operations + out_.lost_operations(),
      .dropped_events = counters_.dropped_events + out_.lost_records(),
      .stray_events = counters_.stray_events + assembler_.strays(),
      .hidden_broadcasts = static_cast<std::uint64_t>(std::max<std::int64_t>(counters_.hidden_broadcasts, 0)),
      .closed = closed});
  out_.flush();
}

void Recorder::run() {
  RawTime flushed;
  RawTime sampled;
  RawTime heard;
  for (bool hurried = true;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return busy() || requests_.finish; });
    if (flushed)
      changed_.wait_for(lock, std::chrono::nanoseconds(hurried ? kBusyPause : kIdlePause),
                        [&] { return requests_.finish; });
    lock.unlock();
    warn_of_conditions();  // before the requests are taken, so that a warning of the last round reaches the trace
    lock.lock();
    const Requests requests = std::exchange(requests_, {});
    const std::uint64_t ticket = finishes_asked_;
    const std::uint32_t opened = opened_;
    const bool none_live = !busy();
    lock.unlock();

    const RawTime now = raw_now();
    out_.set_time(now);
    assembler_.set_time(now);
    for (const trace::Record& record : requests.records) out_.add(record);
    adapt_sampling(now);
    if (drain(requests.finish)) heard = now;
    hurried = now - heard < kIdleAfter;
    if (requests.finish || !requests.closed.empty()) drain(requests.finish);  // for what raced with the first
    for (const trace::CommunicatorEnd& end : requests.closed) {
      assembler_.close(end.communicator);
      out_.add(end);
    }
    if (now - sampled >= kClockInterval) {
      out_.add(clock::sample_system_clock());
      sampled = now;
    }
    if (requests.finish || now - flushed >= kFlushInterval) {
      // Another thread may have opened a communicator since the last was closed. A process that is exiting may take
      // long about it, and its trace must not look cut for that.
      lock.lock();
      const bool closed = exiting_ || (none_live && opened == opened_);
      lock.unlock();
      flush(closed);
      flushed = now;
    }
    if (requests.finish) {
      lock.lock();
      finishes_done_ = ticket;
      changed_.notify_all();
    }
  }
}

}  // namespace nccl_skew::plugin
