// One process's recording: the state that callbacks share, and the writer thread behind them.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "bursts/switch.h"
#include "nccl_skew/condition.h"
#include "nccl_skew/trace/stream_writer.h"
#include "output/outputs.h"
#include "process/settings.h"
#include "record/assembler.h"
#include "record/events.h"
#include "record/queues.h"
#include "record/stream_numbers.h"
#include "record/threads.h"
#include "samplers/host/phases.h"
#include "samplers/sampler.h"

namespace nccl_skew::plugin {

// What a callback needs of a communicator. Slots are reused but never freed, so a late callback reads valid memory.
struct CommunicatorSlot {
  std::atomic<std::uint64_t> serial{0};  // 0 while free
  std::atomic<std::uint64_t> id{0};
  std::atomic<std::uint32_t> gpu{0};
  std::atomic<std::int32_t> rank{0};
  std::atomic<std::int32_t> size{0};
  std::atomic<bool> one_host{false};
  std::atomic<bool> stamps_shifted{false};                     // by a send to self, before NCCL 2.31
  std::atomic<int*> mask{nullptr};                             // NCCL's
  std::atomic<std::atomic<std::uint64_t>*> ordinals{nullptr};  // sends and receives so far, two for each peer
  std::int32_t capacity = 0;

  // How NCCL polls for its stamps; see profiler/slips.h.
  enum class Polling : std::uint8_t { kUnknownLayout, kAligned, kSlipping, kSlipped, kDiverted };
  std::atomic<Polling> polling{Polling::kUnknownLayout};
  void** context = nullptr;
  Rings rings;                            // once it has slipped
  std::atomic<std::uint64_t> ordinal{0};  // these five are as in OperationEvent
  std::atomic<std::uint32_t> holes{0};
  std::atomic<std::uint32_t> gaps{0};
  std::atomic<bool> holes_replayed{false};
  std::atomic<bool> garbled{false};
  std::atomic<bool> captured{false};
  std::atomic<bool> in_gap{false};      // its last operation fell between bursts
  std::atomic<bool> miscounted{false};  // NCCL leaves a graph's operation out of its sequence numbers
  std::uint64_t splits = 0;
};

// What sets this process's NCCL apart.
struct NcclTraits {
  bool known_rings = false;
  bool hides_broadcasts = false;
  bool hides_captures = false;  // 2.27
  bool stamp_thread = false;    // from 2.31, which counts stamped works only, and sends to self and replays rightly
  bool chained = false;         // a second profiler gets its events
};

struct Counters {
  std::atomic<std::uint64_t> operations{0};  // also gives their serials
  std::atomic<std::uint64_t> dropped_operations{0};
  std::atomic<std::uint64_t> dropped_events{0};
  std::atomic<std::uint64_t> stray_events{0};
  std::atomic<std::int64_t> hidden_broadcasts{0};
  std::atomic<bool> graph_seen{false};
  std::atomic<bool> captured_unstamped{false};
  std::atomic<bool> stamps_withdrawn{false};  // by a callback, which cannot warn
  std::atomic<bool> stamps_withheld{false};   // to protect the job
  alignas(64) std::atomic<unsigned> sampling_shift{0};
  // Steps that may be queued in this window, so that a burst cannot crowd out operations before the writer thins it.
  std::atomic<std::int64_t> steps_left{INT64_MAX};
};

inline constexpr const char* kStampsUnsafe =
    "GPU stamps are off, since this build of NCCL is not one that the plugin knows, and with them a Broadcast might "
    "hang "
    "or crash it; to have them, add `export NCCL_ALLGATHERV_ENABLE=0` for every rank of the job";

// Its threads outlive NCCL's dlclose and the process's static destructors, so it is never destroyed.
class Recorder final : public trace::Recording {
 public:
  static constexpr std::size_t kMaxCommunicators = 4096;  // at one time
  static constexpr Nanos kFlushInterval = 400 * kMillisecond;
  static constexpr Nanos kExitPatience = 2 * kSecond;

  Recorder(const Settings& settings, const trace::Process& process, NcclTraits nccl);
  // False if its writer cannot start. Otherwise it must never be destroyed.
  bool start();

  // Returns the context for NCCL, of kind kNone if there are too many. `context` is NCCL's place for it.
  Handle open(trace::Communicator communicator, trace::Gpu gpu, int* mask, void** context, bool rings_follow);
  void close(Handle context);

  // The id, rank, size and GPU for the next split of NCCL's communicator `parent`, if that is recorded.
  std::optional<trace::Rendezvous> split_of(const void* parent);
  // The trace has heartbeats from the one until the other, though there may be no communicator.
  void begin_waiting(trace::Rendezvous& rendezvous, const std::optional<trace::Gpu>& gpu);
  void end_waiting(const trace::Rendezvous& rendezvous);

  // Writes everything out, for a process that is ending.
  void finish();

  // For the slow paths of any thread.
  void post(trace::Record record) override;
  void warn(const std::string& text) override;
  bool active() override;
  Phases& phases() { return phases_; }

  // For callbacks.
  CommunicatorSlot* find(Handle context) {
    CommunicatorSlot& slot = slots_[context.detail() % kMaxCommunicators];
    const bool current = context.kind() == Kind::kContext && context.serial() != 0 &&
                         slot.serial.load(std::memory_order_acquire) == context.serial();
    return current ? &slot : nullptr;
  }
  // Counts an event that belongs to nothing.
  Handle stray() {
    counters_.stray_events.fetch_add(1, std::memory_order_relaxed);
    return {};
  }
  Threads& threads() { return threads_; }
  StreamNumbers& streams() { return streams_; }
  BurstSwitch& bursts() { return bursts_; }
  RingPoller& rings() { return rings_; }
  const NcclTraits& nccl() const { return nccl_; }
  Counters& counters() { return counters_; }
  std::int64_t pid() const { return pid_; }

 private:
  struct Requests {
    std::vector<trace::Record> records;
    std::vector<trace::CommunicatorEnd> closed;
    bool finish = false;
  };
  std::uint32_t add_gpu(trace::Gpu gpu, std::uint64_t communicator);
  bool busy() const { return live_ > 0 || waiting_ > 0; }
  void write_out();
  void run();
  bool drain(bool last);
  void adapt_sampling(RawTime now);
  void warn_of_conditions();
  void flush(bool closed);

  Counters counters_;
  Threads threads_;
  StreamNumbers streams_;
  BurstSwitch bursts_;
  std::array<CommunicatorSlot, kMaxCommunicators> slots_;
  RingPoller rings_;
  const NcclTraits nccl_;
  const std::int64_t pid_;
  const Level level_;
  const std::uint64_t stream_;
  Outputs outputs_;
  std::vector<std::unique_ptr<Sampler>> samplers_;
  Phases phases_{*this};

  std::mutex mutex_;
  Condition changed_;
  Requests requests_;
  std::uint64_t finishes_asked_ = 0;
  std::uint64_t finishes_done_ = 0;
  std::atomic<bool> exiting_{false};
  std::size_t live_ = 0;
  std::uint32_t opened_ = 0;
  std::vector<trace::Gpu> gpus_;
  std::vector<bool> attended_;  // by the samplers
  std::size_t waiting_ = 0;
  std::vector<std::unique_ptr<std::atomic<std::uint64_t>[]>> ordinal_tables_;

  // The writer thread's own.
  trace::StreamWriter out_;
  Assembler assembler_;
  RawTime sampling_window_;
  bool thinned_ = false;  // in this window
  struct {
    bool withdrawal = false;
    bool rings = false;
    bool graphs = false;
    bool unstamped_graph = false;
    bool drops = false;
  } warned_;
};

}  // namespace nccl_skew::plugin
