// One process's chunks, between their arrival and their analysis.
#pragma once

#include <deque>

#include "nccl_skew/trace/chunk.h"
#include "sources/records/records.h"

namespace nccl_skew::collect {

class LiveJob;

// Of some processes of a job: the lowest rank among them, and its stream. The least is the most senior.
using Seniority = std::pair<std::uint64_t, std::uint64_t>;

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
  bool broken = false;  // its job's analysis has missed some of it, and cannot go on

  // Where collectors share a job. Zero stands for this one.
  std::uint64_t lender = 0;
  std::uint64_t borrower = 0;
  bool recalled = false;             // by its lender
  std::optional<Seniority> held_by;  // of the part of its job that it is analysed with

  bool is_away() const { return borrower != 0 || recalled; }
};

}  // namespace nccl_skew::collect
