// Asks one other collector, again and again, for the streams that this one claims.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "messages.h"
#include "nccl_skew/wire/client.h"

namespace nccl_skew::collect {

class Borrowing {
 public:
  using Take = std::function<void(Arrival)>;
  using Log = std::function<void(std::string line)>;

  // `lender` goes into each arrival.
  Borrowing(wire::Address address, const wire::Key& key, Borrower self, std::uint64_t lender, Take take, Log log)
      : address_(std::move(address)),
        key_(key),
        self_(std::move(self)),
        lender_(lender),
        take_(std::move(take)),
        log_(std::move(log)) {}

  void run(const std::atomic<bool>& stopping);
  // These are for any thread.
  void claim(const std::vector<Claim>& claims);
  void send(Request::Move move);

 private:
  void borrow(const std::atomic<bool>& stopping);

  const wire::Address address_;
  const wire::Key key_;
  const Borrower self_;
  const std::uint64_t lender_;
  const Take take_;
  const Log log_;
  bool failing_ = false;

  std::mutex mutex_;
  std::vector<Claim> claims_;
  std::vector<Request::Move> moves_;
};

}  // namespace nccl_skew::collect
