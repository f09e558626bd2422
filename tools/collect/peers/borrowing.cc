#include "borrowing.h"

#include <fmt/core.h>

#include <thread>
#include <utility>

#include "lending.h"

namespace nccl_skew::collect {
namespace {

constexpr std::chrono::milliseconds kInterval(100);
constexpr int kIntervalsBetweenTries = 10;

}  // namespace

void Borrowing::claim(const std::vector<Claim>& claims) {
  const std::lock_guard lock(mutex_);
  claims_ = claims;
}

void Borrowing::send(Request::Move move) {
  const std::lock_guard lock(mutex_);
  moves_.push_back(move);
}

// A connection's first message must be short, so it has no claims. Nor are moves kept for a later loan.
void Borrowing::borrow(const std::atomic<bool>& stopping) {
  wire::Client client(address_, key_, Lending::kSilence);
  for (Request request{self_, random_number(), true}; !stopping;) {
    client.send(wire::MessageType::kQuestion, encode(request));
    const std::string answer = client.receive_answer(Lending::kMaxWaitingBytes);
    for (Arrival& arrival : decode_arrivals(answer)) {
      arrival.lender = lender_;
      take_(std::move(arrival));
    }
    if (std::exchange(failing_, false)) log_(fmt::format("the collector at {} shares jobs again", address_.text()));
    std::this_thread::sleep_for(kInterval);
    const std::lock_guard lock(mutex_);
    request.claims = claims_;
    request.moves = std::exchange(moves_, {});
    if (std::exchange(request.first, false)) request.moves.clear();
  }
}

void Borrowing::run(const std::atomic<bool>& stopping) {
  while (!stopping) {
    try {
      borrow(stopping);
    } catch (const wire::WireError& error) {
      take_({.kind = Arrival::kAllRecalled, .lender = lender_});
      if (!std::exchange(failing_, true))
        log_(fmt::format("cannot share jobs with the collector at {} ({}); trying again", address_.text(),
                         error.what()));
    }
    for (int i = 0; i < kIntervalsBetweenTries && !stopping; ++i) std::this_thread::sleep_for(kInterval);
  }
}

}  // namespace nccl_skew::collect
