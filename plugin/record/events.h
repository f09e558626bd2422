// What callbacks tell the writer thread, and the numbers that NCCL holds in place of pointers.
#pragma once

#include <cstdint>

#include "nccl_skew/time.h"
#include "nccl_skew/vocabulary.h"
#include "rings/pairing.h"

namespace nccl_skew::plugin {

enum class Kind : std::uint8_t {
  kNone,
  kContext,
  kCall,
  kGroup,
  kOperation,
  kChannel,
  kPhase,
  kTransfer,
  kStep,
  kUnsampledStep,
  kUnsampledTransfer,
  kTallied,  // an operation between bursts
  kChained,  // an event or a context that a second profiler knows
  // These are never handed to NCCL. They only tell an event's type in a queue.
  kPause,
  kChannelStop,
  kTransferStop,
};

// A kind, 16 bits of detail and a serial. NCCL may hand one back late, twice or in another process, and nothing is
// ever dereferenced through it.
class Handle {
 public:
  static constexpr int kSerialBits = 44;

  constexpr Handle() = default;
  constexpr Handle(Kind kind, std::uint64_t detail, std::uint64_t serial)
      : bits_(static_cast<std::uint64_t>(kind) << 60 | (detail & 0xffff) << kSerialBits | (serial & kSerialMask)) {}
  explicit Handle(const void* pointer) : bits_(reinterpret_cast<std::uintptr_t>(pointer)) {}

  static constexpr Handle of_bits(std::uint64_t bits) {
    Handle handle;
    handle.bits_ = bits;
    return handle;
  }

  constexpr Kind kind() const { return static_cast<Kind>(bits_ >> 60); }
  constexpr std::uint32_t detail() const { return bits_ >> kSerialBits & 0xffff; }
  constexpr std::uint64_t serial() const { return bits_ & kSerialMask; }
  constexpr Handle as(Kind kind) const { return {kind, detail(), serial()}; }
  constexpr Handle with(std::uint32_t flag) const {
    Handle flagged = *this;
    flagged.bits_ |= std::uint64_t{flag & 0xffff} << kSerialBits;
    return flagged;
  }
  constexpr bool is_stamp() const {
    return kind() == Kind::kChannel || kind() == Kind::kChannelStop || kind() == Kind::kPhase;
  }
  constexpr std::uint64_t bits() const { return bits_; }
  void* pointer() const { return reinterpret_cast<void*>(bits_); }
  constexpr bool operator==(const Handle&) const = default;

 private:
  static constexpr std::uint64_t kSerialMask = (std::uint64_t{1} << kSerialBits) - 1;
  std::uint64_t bits_ = 0;
};

// Every event starts with its handle, whose kind tells the event's type.

struct OperationEvent {  // kOperation
  Handle handle;
  std::uint64_t sequence;
  std::uint64_t bytes;
  std::uint64_t batch;
  std::uint64_t tag;
  std::uint64_t ordinal;  // among its communicator's operations that leave stamps in the rings; else 0
  Holes holes;
  RawTime called;
  RawTime launched;
  RawTime enqueued;
  std::uint32_t communicator;
  std::uint32_t gpu;
  std::int32_t peer;
  std::uint32_t flags;
  std::uint16_t stream;
  std::uint16_t weight;
  Function function;
  Algorithm algorithm;
  Protocol protocol;
  std::uint8_t channels;
  bool unstamped;  // no stamps will come
  bool shifted;    // its stamps may be an earlier operation's
};

struct TalliedEvent {  // kTallied
  Handle handle;
  std::uint64_t sequence;
  std::uint64_t bytes;
  RawTime at;
  std::uint32_t communicator;
  std::uint32_t gpu;
  std::int32_t root;
  Function function;
};

struct PauseEvent {  // kPause: the serial is the GPU
  Handle handle;
  RawTime begin;
  RawTime end;
  Nanos excess;
};

struct StampEvent {  // kChannel, kChannelStop, kPhase: the detail is the channel, and above it these
  static constexpr std::uint32_t kPhase = 0x3f00;
  static constexpr std::uint32_t kTimed = 0x4000;     // it is a TimedStampEvent
  static constexpr std::uint32_t kReckoned = 0x8000;  // with kTimed: the time was not read, and is no evidence
  static constexpr std::uint32_t kPhaseStop = 0x8000;
  Handle handle;
  GpuTime stamp;
};

struct TimedStampEvent {
  StampEvent stamped;
  RawTime seen;
};

struct TransferEvent {  // kTransfer
  Handle handle;
  std::uint64_t operation;
  std::int32_t owner_pid;
  std::int32_t peer;
  std::uint32_t steps;
  std::uint8_t channel;
  bool send;
};

struct StepEvent {  // kStep: the detail is the step, the serial is its transfer's
  enum Mark : std::uint32_t { kReady, kSent, kPosted, kArrived, kDone };
  Handle handle;
  RawTime at;
  std::uint32_t bytes;
  std::uint32_t nic;
  Mark mark;
  std::uint16_t port;
};

struct TransferStopEvent {  // kTransferStop
  Handle handle;
};

}  // namespace nccl_skew::plugin
