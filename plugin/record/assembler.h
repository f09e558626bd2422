// Joins events from several threads into whole records. It runs on the writer thread only.
//
// Queues are drained one after another, so a channel's stamp may be met before the operation that it belongs to.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bursts/tallies.h"
#include "nccl_skew/trace/digest.h"
#include "nccl_skew/trace/stream_writer.h"
#include "record/events.h"
#include "record/stalls.h"
#include "record/timer_evidence.h"
#include "record/transfers.h"
#include "rings/poller.h"

namespace nccl_skew::plugin {

class Assembler final : Pairing::Sink {
 public:
  static constexpr std::size_t kMaxOpenOperations = 1 << 15;

  explicit Assembler(trace::StreamWriter& out);

  void set_time(RawTime now) { now_ = now; }
  void consume(std::span<const std::byte> events);

  // After each drain: writes the operations that have ended.
  void settle();
  // Once all queues are drained: gives the operations of diverted communicators their stamps. With `look` the rings are
  // read now. These are in assembler_rings.cc.
  void pair(RingPoller& poller, bool look);
  bool lost_a_communicator() const { return lost_a_communicator_; }
  // Before each flush: writes as open what has been running for a while, and gives up on what will not end.
  void checkpoint(bool closed);
  // Writes what is left of one communicator, or of all.
  void close(std::uint32_t communicator);
  void close_all();

  std::uint64_t strays() const { return strays_ + transfers_.strays(); }
  Transfers& transfers() { return transfers_; }

 private:
  struct Sighting {
    GpuTime stamp;
    RawTime host;
  };
  struct Tracking {
    std::uint64_t ordinal = 0;
    Holes holes;
    std::uint32_t gpu = 0;
    std::uint32_t stopped = 0;
    bool announced = false;
    bool unstamped = false;  // these two are as in OperationEvent
    bool shifted = false;
    bool claimed = false;  // its stamps are to come from the rings
    bool shown = false;    // written as open since it last changed
    std::uint32_t idle_checkpoints = 0;
    Sighting first_start;  // the promptest callback for a start, and for a stop
    Sighting last_stop;
    RawTime last_arrival;  // of data that the kernel has to consume
  };
  struct OpenOperation : Tracking {
    trace::Operation record;

    bool started_have_stopped() const { return stopped > 0 && stopped >= record.channels.size(); }
    bool has_ended() const {
      return announced && (unstamped || (stopped >= record.planned_channels && started_have_stopped()));
    }
    bool has_placeholders() const {
      return ordinal != 0 && !record.channels.empty() && Rings::is_placeholder(record.channels.front().start);
    }
    bool is_diverted() const { return ordinal != 0 && (record.flags & trace::Operation::kFromRings) != 0; }
    void clear_stamps() {
      record.channels.clear();
      stopped = 0;
      first_start = last_stop = {};
    }
    bool awaits_claim() const { return !claimed && (is_diverted() || has_placeholders()); }
  };
  struct Ended {
    std::uint64_t batch = 0;
    GpuTime polled;  // the latest stamp that NCCL itself gave
  };
  struct Diverted {
    Pairing pairing;
    std::uint64_t first = 0;  // ordinal
  };
  using Slot = std::unique_ptr<OpenOperation>;

  void on(const OperationEvent& event);
  void on(const TalliedEvent& event);
  static void announce(OpenOperation& open, const OperationEvent& event);
  const std::byte* on_stamps(const std::byte* at, const std::byte* end);
  void on(OpenOperation& open, const StampEvent& event, RawTime seen);
  void on(const StepEvent& event);
  void on_stop(OpenOperation& open, std::uint8_t channel, GpuTime stamp);
  void on_phase(OpenOperation& open, const StampEvent& event);

  // The oldest first.
  template <class Visit>
  void for_each_open(Visit visit) {
    for (std::size_t i = 1, left = open_count_; i <= kMaxOpenOperations && left > 0; ++i) {
      Slot& slot = slots_[(newest_ + i) % kMaxOpenOperations];
      if (!slot) continue;
      --left;
      visit(slot);
    }
  }
  OpenOperation* find(std::uint64_t serial);
  OpenOperation* find_or_open(std::uint64_t serial);
  OpenOperation* open_slot(std::uint64_t serial);
  bool is_passed_over(const trace::Operation& op) const;
  bool will_not_end(const OpenOperation& open) const;
  void take_evidence(const OpenOperation& open, GpuTime start, GpuTime stop);
  void claim(OpenOperation& open);
  void begin_pairing(std::uint32_t communicator, Diverted& diverted);
  void stamp(std::uint64_t serial, const RingStamp& stamp) override;
  void miss(std::uint64_t serial) override;
  void show(OpenOperation& open);
  void finish(Slot& slot, bool abandoned);

  trace::StreamWriter& out_;
  TimerEvidence evidence_;
  Transfers transfers_;
  Stalls stalls_;
  Tallies tallies_;
  std::vector<trace::Tally> tallied_;  // the latest calls between bursts, by serial, for their transfers to name
  trace::Digest digest_;
  RawTime now_;
  RawTime repeated_;                     // when open operations were last written again
  std::vector<Slot> slots_;              // by serial, modulo the size
  std::vector<std::uint64_t> occupant_;  // the newest serial that each slot has held
  std::vector<Slot> spare_;
  std::size_t open_count_ = 0;
  std::uint64_t newest_ = 0;
  std::vector<std::uint64_t> ended_;
  std::unordered_map<std::uint32_t, Ended> last_ended_;   // by communicator
  std::unordered_map<std::uint32_t, Diverted> diverted_;  // likewise
  bool lost_a_communicator_ = false;
  std::uint64_t strays_ = 0;
};

}  // namespace nccl_skew::plugin
