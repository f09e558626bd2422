// What collectors say to each other: a borrower's question, and the arrivals that answer it.
#pragma once

#include "nccl_skew/wire/channel.h"
#include "sources/stream/stream.h"

namespace nccl_skew::collect {

inline constexpr std::string_view kPeerQuestion = "peer 1\n";

// News of a stream, from a process or from the collector that lends it.
struct Arrival {
  enum Kind : std::uint8_t {
    kChunk,     // which has been checked
    kMissed,    // some of its chunks were stored, but will never come here
    kClosed,    // its connection
    kRecalled,  // by the lender
    kAllRecalled,
  };
  Kind kind = kChunk;
  std::uint64_t stream = 0;
  std::string chunk;
  std::uint64_t lender = 0;  // by its place among the peers, from 1

  bool operator==(const Arrival&) const = default;
};

struct Claim {
  std::uint64_t communicator = 0;  // its id
  Seniority seniority;

  bool operator==(const Claim&) const = default;
};

struct Borrower {
  std::uint64_t number = 0;  // random
  std::string name;
};

struct Request {
  static constexpr std::size_t kMostItems = 1 << 16;  // of each list
  static constexpr std::size_t kLongestName = 300;
  using Move = std::pair<std::uint64_t, wire::Move>;  // with its stream

  Borrower borrower;
  std::uint64_t loan = 0;  // random, one for each connection. All that was lent under it goes back when it ends.
  bool first = false;      // of its loan
  std::vector<Claim> claims;
  std::vector<Move> moves;
};

// Never zero.
std::uint64_t random_number();

std::string encode(const Request& request);
void append(const Arrival& arrival, std::string& answer);
// These throw WireError.
Request decode_request(std::string_view question);
std::vector<Arrival> decode_arrivals(std::string_view answer);

}  // namespace nccl_skew::collect
