// Where each rank stands at the end of what has been read. Times count from the job's start, by the hosts' origins.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "job.h"
#include "util/numbers.h"

namespace nccl_skew {

// Operations that NCCL numbers together: a communicator, a function, and for a send or receive the peer, else -1.
using Series = std::tuple<Index, Function, std::int32_t>;

// An operation that a rank has enqueued and not finished.
struct Unfinished {
  Series series;
  std::uint64_t sequence = 0;
  std::optional<std::uint64_t> bytes;
  std::int32_t root = 0;
  bool started = false;
  Nanos since = 0;                 // when it last moved
  std::optional<Nanos> abandoned;  // when its communicator or process ended
  std::vector<trace::StalledTransfer> transfers;
  std::string type;       // of its elements; these two are empty if unknown
  std::string site;       // of the call, in the user's code
  bool inferred = false;  // between bursts, from counts of calls and from transfers
};

struct Finished {
  std::uint64_t sequence = 0;
  std::optional<std::uint64_t> bytes;
  Stretch time;  // from its enqueue to its end
};

// A series's last call between bursts.
struct LastCall {
  std::uint64_t sequence = 0;
  Nanos at = 0;
};

// Of a series.
struct Notable {
  Finished last;
  Finished longest;
};

struct RankStatus {
  Nanos first_heard = 0;               // later than its start, if reading began in the middle
  std::optional<Nanos> heard;          // its last sign of life
  bool closed = false;                 // it had ended in good order by then
  Nanos progressed = 0;                // when it last finished an operation
  Nanos longest = 0;                   // that an operation took, from enqueue to end, other than a first one
  std::vector<Unfinished> unfinished;  // in the order of their calls
  std::map<Series, Notable> finished;  // an all-to-all's many are left out unless some rank has one unfinished
  Nanos complete_from = kMaxTime;      // every call from then until `heard` was read
  std::map<Series, LastCall> unstamped;
  bool ends_unstamped = false;   // so nothing says whether its last operations finished
  std::map<Index, Nanos> ended;  // when it destroyed or aborted each communicator
};

}  // namespace nccl_skew
