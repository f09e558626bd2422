#include "kernel/connection.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "gpu/library.h"
#include "kernel/function.h"

namespace rig {
namespace {

template <class T>
T load(T* address) {
  return std::atomic_ref(*address).load(std::memory_order_acquire);
}

template <class T>
void store(T* address, T value) {
  std::atomic_ref(*address).store(value, std::memory_order_release);
}

}  // namespace

bool Channel::aborted() const { return load(*FIELD("Comm.abortFlag").in<std::uint32_t*>(communicator)) != 0; }

Connection::Connection(const Channel& channel, int peer, Direction direction, int index, int protocol,
                       int steps_per_slice)
    : channel_(channel), low_latency_(protocol == kLl), stride_(steps_per_slice) {
  char* both = (*FIELD("Channel.peers").in<char**>(channel.state))[peer];
  char* info =
      (direction == kSend ? FIELD("Peer.send") : FIELD("Peer.recv")).in<char>(both) + index * FIELD("Conn").size();
  buffer_ = FIELD("Conn.buffs").in<char*>(info)[protocol];
  slot_bytes_ = low_latency_ ? FIELD("Comm.buffSizes").in<int>(channel.communicator)[kLl] / kSlots
                             : FIELD("Conn.stepSize").read(info);
  head_ = *FIELD("Conn.head").in<std::uint64_t*>(info);
  tail_ = *FIELD("Conn.tail").in<std::uint64_t*>(info);
  fifo_ = *FIELD("Conn.connFifo").in<char*>(info);
  step_ = FIELD("Conn.step").in<std::uint64_t>(info);
  if (low_latency_) return;
  const std::uint64_t chunk_steps = stride_ * stride_;
  *step_ = (*step_ + chunk_steps - 1) / chunk_steps * chunk_steps;
  if (direction == kReceive) store(head_, *step_);
}

template <class Ready>
void Connection::await(Ready ready) const {
  for (unsigned turn = 0; !ready(); ++turn) {
    if (channel_.aborted()) throw Aborted{};
    usleep(turn < 10'000 ? 20 : 1000);  // a job that hangs leaves the cores to others
  }
}

char* Connection::fifo_entry() const { return fifo_ + *step_ % kSlots * FIELD("Fifo").size(); }

// With shared buffers, mode 1, the proxy chooses the place.
char* Connection::slot() const {
  const bool placed = !low_latency_ && fifo_ != nullptr && FIELD("Fifo.mode").read(fifo_entry()) == 1;
  return buffer_ + (placed ? FIELD("Fifo.offset").read(fifo_entry()) : *step_ % kSlots * slot_bytes_);
}

// In LL, each 8-byte word holds 4 bytes of data and the step as a flag, and words come in pairs.
void Connection::send(const char* data, std::int64_t bytes) {
  await([&] { return load(head_) + kSlots >= *step_ + stride_; });
  const std::int64_t words = ceil_div(bytes, 8) * 2;
  if (fifo_ != nullptr) store(FIELD("Fifo.size").in<std::int64_t>(fifo_entry()), low_latency_ ? words * 8 : bytes);
  if (low_latency_) {
    for (std::int64_t i = 0; i < words; ++i) {
      std::uint64_t word = (*step_ + 1) << 32;
      if (i * 4 < bytes) std::memcpy(&word, data + i * 4, std::min<std::int64_t>(4, bytes - i * 4));
      store(reinterpret_cast<std::uint64_t*>(slot()) + i, word);
    }
  } else {
    std::copy_n(data, bytes, slot());
  }
  *step_ += stride_;
  if (!low_latency_) store(tail_, *step_);
}

void Connection::receive(char* data, std::int64_t bytes) {
  if (low_latency_) {
    for (std::int64_t i = 0; i < ceil_div(bytes, 8) * 2; ++i) {
      std::uint64_t word = 0;
      await([&] {
        word = load(reinterpret_cast<std::uint64_t*>(slot()) + i);
        return word >> 32 == static_cast<std::uint32_t>(*step_ + 1);
      });
      if (i * 4 < bytes) std::memcpy(data + i * 4, &word, std::min<std::int64_t>(4, bytes - i * 4));
    }
  } else {
    await([&] { return load(tail_) >= *step_ + stride_; });
    std::copy_n(slot(), bytes, data);
  }
  store(head_, *step_ += stride_);
}

}  // namespace rig
