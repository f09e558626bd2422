// Where each rank stands at the end of what has been read. Times count from the job's start, by the hosts' origins.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "model/job.h"

namespace nccl_skew {

// Operations that NCCL numbers together: a communicator, a function, and for a send or receive the peer, else -1.
using Series = std::tuple<Index, Function, std::int32_t>;

// An operation that a rank has enqueued and not finished.
struct Unfinished {
  Series series;
  std::uint64_t sequence = 0;
  std::uint64_t bytes = 0;
  std::int32_t root = 0;
  bool started = false;
  Nanos since = 0;                 // when it last moved
  std::optional<Nanos> abandoned;  // when its communicator or process ended
  std::vector<trace::StalledTransfer> transfers;
};

struct Finished {
  std::uint64_t sequence = 0;
  std::uint64_t bytes = 0;
};

struct Standing {
  Nanos first_heard = 0;                // later than its start, if reading began in the middle
  std::optional<Nanos> heard;           // its last sign of life
  bool closed = false;                  // it had ended in good order by then
  Nanos progressed = 0;                 // when it last finished an operation
  Nanos longest = 0;                    // that an operation took, from enqueue to end, other than a first one
  std::vector<Unfinished> unfinished;   // in the order of their calls
  std::map<Series, Finished> finished;  // the last of each; filled in only if some rank has one unfinished
  std::map<Index, Nanos> ended;         // when it destroyed or aborted each communicator
};

}  // namespace nccl_skew
