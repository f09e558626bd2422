// The GPU's end of one direction of a connection: a ring of eight slots, with head and tail counters.
#pragma once

#include <cstdint>
#include <exception>

namespace rig {

inline constexpr int kSlots = 8;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// Thrown out of a wait when the communicator is aborted.
struct Aborted : std::exception {};

// NCCL's device-side structures for one channel of one communicator.
struct Channel {
  char* communicator;
  char* state;
  int id;

  bool aborted() const;
};

class Connection {
 public:
  enum Direction { kReceive, kSend };
  // `index` is 0 for collectives and 1 for sends and receives.
  Connection(const Channel& channel, int peer, Direction direction, int index, int protocol, int steps_per_slice);

  void send(const char* data, std::int64_t bytes);
  void receive(char* data, std::int64_t bytes);

 private:
  template <class Ready>
  void await(Ready ready) const;
  char* fifo_entry() const;
  char* slot() const;

  Channel channel_;
  bool low_latency_;
  std::uint64_t stride_;
  char* buffer_;
  char* fifo_;
  std::size_t slot_bytes_;
  std::uint64_t* head_;
  std::uint64_t* tail_;
  std::uint64_t* step_;
};

}  // namespace rig
