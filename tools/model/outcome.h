// What all of an operation's calls come to, for shards that have only some of them.
#pragma once

#include "segment.h"

namespace nccl_skew {

struct Outcome {
  // One call in brief. Of two with the same time, the order in the operation decides.
  struct Member {
    std::int32_t order = -1;  // none
    Index rank = 0;
    Nanos time = 0;
    Nanos leave = 0;
    bool true_stop = false;

    explicit operator bool() const { return order >= 0; }
  };
  // What the first or last call did.
  struct Work {
    Function function = Function::kUnknown;
    Algorithm algorithm = Algorithm::kUnknown;
    Protocol protocol = Protocol::kUnknown;
    bool paired = false;
    std::uint16_t batch_size = 1;
    std::uint64_t bytes = 0;
    std::uint64_t batch = 0;
    std::uint64_t signature = 0;
  };

  Member front;
  Member back;
  Work front_work;
  Work back_work;
  std::uint32_t unfinished = 0;

  // Of the calls with usable stamps.
  std::uint32_t usable = 0;
  Member first_usable;  // by order, at its arrival
  Member last_to_arrive;
  Member last_ready;
  Nanos first_arrival = kMaxTime;
  Nanos first_true_stop = kMaxTime;
  Nanos last_stop = kMinTime;
  bool early_stops = false;  // some are only thread 0's

  // The conclusions.
  // Its stamps can be set against each other. A member may be missing, but none has stamps that were set aside.
  bool comparable = false;
  // Every member is traced and has usable stamps, and they agree on what they are doing.
  bool measured = false;
  bool in_time = false;  // within the part of the run that is analysed
  bool wanted = false;   // and of the ranks and communicators that are shown

  void add(const Operation& operation);
  void merge(const Outcome& more);
  // From the start of the last channel to the end, if `measured`. With a true stop it is read from one GPU's timer.
  Nanos transfer() const;
};

}  // namespace nccl_skew
