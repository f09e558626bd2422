// One process's chunks, between their arrival and their analysis.
#pragma once

#include <deque>

#include "nccl_skew/trace/chunk.h"
#include "sources/records/records.h"

namespace nccl_skew::collect {

class LiveJob;

struct Feed {
  struct Chunk {
    RawTime end;
    std::string bytes;
  };

  Identity identity;
  std::map<std::uint64_t, Chunk> identity_chunks;  // by number, for each new analysis of its job
  std::deque<Chunk> queue;
  std::size_t queued_bytes = 0;
  RawTime vouched;              // all that happened before has arrived
  std::uint64_t forgotten = 0;  // communicators
  bool closed = false;
  bool connected = false;

  // By the collector's clock.
  Nanos heard = 0;
  std::optional<Nanos> unplaced;  // since when its job's analysis has not known all of it

  LiveJob* job = nullptr;
};

}  // namespace nccl_skew::collect
