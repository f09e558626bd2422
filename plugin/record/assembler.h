// Joins events from several threads into whole records. It runs on the writer thread only.
//
// Queues are drained one after another, so a channel's stamp may be met before the operation that it belongs to.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "nccl_skew/trace/stream_writer.h"
#include "record/events.h"
#include "record/timer_evidence.h"

namespace nccl_skew::plugin {

class Assembler {
 public:
  static constexpr std::size_t kMaxOpenOperations = 1 << 15;
  static constexpr std::size_t kMaxOpenTransfers = 1 << 14;

  // With `stamped` false no stamps will come, and operations are written as they are enqueued.
  Assembler(trace::StreamWriter& out, bool stamped);

  void set_time(RawTime now) { now_ = now; }
  void consume(std::span<const std::byte> events);

  // After each drain: writes the operations that have ended.
  void settle();
  // Before each flush: writes as open what has been running for a while, and gives up on what will not end.
  void checkpoint();
  // Writes what is left of one communicator, or of all.
  void close(std::uint32_t communicator);
  void close_all();

  std::uint64_t strays() const { return strays_; }
  std::uint64_t take_step_count() { return std::exchange(steps_, 0); }
  // Steps beyond this many are left out until the next call.
  void allow_steps(std::uint64_t steps) { step_allowance_ = steps; }

 private:
  struct Sighting {
    GpuTime stamp;
    RawTime host;
  };
  struct OpenOperation {
    trace::Operation record;
    std::uint32_t gpu = 0;
    std::uint32_t stopped = 0;
    bool announced = false;
    bool shown = false;  // written as open since it last changed
    std::uint32_t idle_checkpoints = 0;
    Sighting first_start;  // the promptest callback for a start, and for a stop
    Sighting last_stop;
    RawTime last_arrival;  // of data that the kernel has to consume

    bool started_have_stopped() const { return stopped > 0 && stopped >= record.channels.size(); }
  };
  struct OpenTransfer {
    trace::Transfer record;
    RawTime changed;
  };
  using Slot = std::unique_ptr<OpenOperation>;

  template <class Event>
  void take(std::span<const std::byte>& events);
  void on(const OperationEvent& event);
  void on(const StampEvent& event);
  void on(const TransferEvent& event);
  void on(const StepEvent& event);
  void on(const TransferStopEvent& event);
  void on_phase(OpenOperation& open, const StampEvent& event);

  OpenOperation* find(std::uint64_t serial);
  OpenOperation* find_or_open(std::uint64_t serial);
  bool has_ended(const OpenOperation& open) const;
  void take_evidence(const OpenOperation& open);
  void finish(Slot& slot);
  void finish(const OpenTransfer& open);

  trace::StreamWriter& out_;
  TimerEvidence evidence_;
  bool stamped_;
  RawTime now_;
  std::vector<Slot> slots_;              // by serial, modulo the size
  std::vector<std::uint64_t> occupant_;  // the newest serial that each slot has held
  std::vector<Slot> spare_;
  std::size_t open_count_ = 0;
  std::vector<std::uint64_t> ended_;
  std::unordered_map<std::uint64_t, OpenTransfer> transfers_;
  std::unordered_set<std::uint32_t> sent_to_self_;  // communicators
  std::uint64_t strays_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t step_allowance_ = UINT64_MAX;
};

}  // namespace nccl_skew::plugin
