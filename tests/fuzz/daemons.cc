// The replies of ptp4l and chronyd.
#include <cstring>

#include "fuzz.h"
#include "nccl_skew/clock/daemon_messages.h"

FUZZ_TARGET {
  using namespace nccl_skew::clock;
  PtpFacts facts;
  while (!input.empty()) {
    // A copy of its own, so that reading past one reply's end is caught.
    const std::string_view piece = input.piece();
    const std::vector<char> copy(piece.begin(), piece.end());
    const std::string_view reply(copy.data(), copy.size());
    read_ptp_reply(reply, facts);
    fuzz::require(facts.ports.size() <= PtpFacts::kMaxPorts, "ports are limited");
    read_chrony_reply(reply, 0);
  }
}
