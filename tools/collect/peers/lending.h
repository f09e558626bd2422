// What other collectors ask of this one, and what waits for them. Any thread may use it.
#pragma once

#include <mutex>

#include "messages.h"

namespace nccl_skew::collect {

class Lending {
 public:
  // A loan ends when its borrower is this silent, or this far behind.
  static constexpr Nanos kSilence = 5 * kSecond;
  static constexpr std::size_t kMaxWaitingBytes = std::size_t{256} << 20;  // for all loans together
  static constexpr std::size_t kMostLoans = 1024;

  // `own` is this collector's number as a borrower.
  explicit Lending(std::uint64_t own) : own_(own) {}

  // Throws WireError, also for a loan that has ended.
  std::string answer(std::string_view question, Nanos now);
  // The latest of each loan that goes on, with the moves and the claims that came since the last time.
  std::map<std::uint64_t, Request> take_requests(Nanos now);
  void post(std::uint64_t loan, const Arrival& arrival);

 private:
  struct Loan {
    Request request;
    Nanos heard = 0;
    std::string waiting;
  };

  const std::uint64_t own_;
  std::mutex mutex_;
  std::map<std::uint64_t, Loan> loans_;
};

}  // namespace nccl_skew::collect
