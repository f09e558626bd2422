// One process's recording: the state that callbacks share, and the writer thread behind them.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "nccl_skew/condition.h"
#include "nccl_skew/trace/stream_writer.h"
#include "record/assembler.h"
#include "record/companion.h"
#include "record/events.h"
#include "record/outputs.h"
#include "record/queues.h"
#include "record/settings.h"
#include "record/stream_numbers.h"
#include "record/threads.h"

namespace nccl_skew::plugin {

// What a callback needs of a communicator. Slots are reused but never freed, so a late callback reads valid memory.
struct CommunicatorSlot {
  std::atomic<std::uint64_t> serial{0};  // 0 while free
  std::atomic<std::uint64_t> id{0};
  std::atomic<std::uint32_t> gpu{0};
  std::atomic<std::int32_t> rank{0};
  std::atomic<std::int32_t> size{0};
  std::atomic<bool> stamps_shifted{false};                     // by a send to self, before NCCL 2.31
  std::atomic<int*> mask{nullptr};                             // NCCL's
  std::atomic<std::atomic<std::uint64_t>*> ordinals{nullptr};  // sends and receives so far, two for each peer
  std::int32_t capacity = 0;
};

struct Counters {
  std::atomic<std::uint64_t> operations{0};  // also gives their serials
  std::atomic<std::uint64_t> dropped_operations{0};
  std::atomic<std::uint64_t> dropped_events{0};
  std::atomic<std::uint64_t> stray_events{0};
  std::atomic<std::int64_t> hidden_broadcasts{0};
  std::atomic<bool> graph_seen{false};
  std::atomic<bool> guard_broadcasts{false};  // this NCCL leaves them unstamped
  std::atomic<bool> broadcast_guarded{false};
  std::atomic<bool> stamps_withheld{false};  // to protect the job
  alignas(64) std::atomic<unsigned> sampling_shift{0};
  // Steps that may be queued in this window, so that a burst cannot crowd out operations before the writer thins it.
  std::atomic<std::int64_t> steps_left{INT64_MAX};
};

// Its threads outlive NCCL's dlclose and the process's static destructors, so it is never destroyed.
class Recorder final : public trace::Recording {
 public:
  static constexpr std::size_t kMaxCommunicators = 4096;  // at one time
  static constexpr Nanos kFlushInterval = 400 * kMillisecond;
  static constexpr Nanos kExitPatience = 1 * kSecond;

  Recorder(const Settings& settings, const trace::Process& process);

  // Returns the context for NCCL, of kind kNone if there are too many.
  Handle open(trace::Communicator communicator, trace::Gpu gpu, int* mask);
  void close(Handle context);
  // Writes everything out, for a process that is ending.
  void finish();

  // For the slow paths of any thread.
  void post(trace::Record record) override;
  void warn(const std::string& text) override;
  bool active() override;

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
  Progress& progress() { return progress_; }
  Counters& counters() { return counters_; }
  std::int64_t pid() const { return pid_; }

 private:
  struct Requests {
    std::vector<trace::Record> records;
    std::vector<trace::CommunicatorEnd> closed;
    bool finish = false;
  };
  std::uint32_t index_of(const trace::Gpu& gpu, const trace::Communicator& communicator) const;
  void write_out();
  void run();
  bool drain();
  void adapt_sampling(RawTime now);
  void warn_of_conditions();
  void flush(bool closed);

  Counters counters_;
  Threads threads_;
  StreamNumbers streams_;
  Progress progress_;
  std::array<CommunicatorSlot, kMaxCommunicators> slots_;
  const std::int64_t pid_;
  const Level level_;
  const std::uint64_t stream_;
  Outputs outputs_;
  std::vector<std::unique_ptr<Companion>> companions_;

  std::mutex mutex_;
  Condition changed_;
  Requests requests_;
  std::uint64_t finishes_asked_ = 0;
  std::uint64_t finishes_done_ = 0;
  std::atomic<bool> exiting_{false};
  std::size_t live_ = 0;
  std::uint32_t opened_ = 0;
  std::vector<trace::Gpu> gpus_;
  std::vector<std::unique_ptr<std::atomic<std::uint64_t>[]>> ordinal_tables_;

  // The writer thread's own.
  trace::StreamWriter out_;
  Assembler assembler_;
  RawTime sampling_window_;
  bool thinned_ = false;  // in this window
  struct {
    bool withdrawal = false;
    bool graphs = false;
    bool drops = false;
  } warned_;
};

}  // namespace nccl_skew::plugin
