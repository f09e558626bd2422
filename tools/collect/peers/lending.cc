#include "lending.h"

#include <utility>

namespace nccl_skew::collect {

std::string Lending::answer(std::string_view question, Nanos now) {
  Request request = decode_request(question);
  if (request.borrower.number == own_) return {};  // all collectors may be given the same list
  const std::lock_guard lock(mutex_);
  if (request.first && loans_.size() >= kMostLoans) throw wire::WireError("too many collectors borrow from this one");
  if (!request.first && !loans_.contains(request.loan))
    throw wire::WireError("it borrows streams, and was silent or too far behind");
  Loan& loan = loans_[request.loan];
  if (const auto& earlier = loan.request.moves; earlier.size() < Request::kMostItems)
    request.moves.insert(request.moves.begin(), earlier.begin(), earlier.end());
  loan.request = std::move(request);
  loan.heard = now;
  return std::exchange(loan.waiting, {});
}

std::map<std::uint64_t, Request> Lending::take_requests(Nanos now) {
  const std::lock_guard lock(mutex_);
  std::erase_if(loans_, [&](const auto& loan) { return now - loan.second.heard > kSilence; });
  std::map<std::uint64_t, Request> requests;
  for (auto& [number, loan] : loans_) requests[number] = std::exchange(loan.request, {loan.request.borrower});
  return requests;
}

void Lending::post(std::uint64_t loan, const Arrival& arrival) {
  const std::lock_guard lock(mutex_);
  if (!loans_.contains(loan)) return;
  append(arrival, loans_.at(loan).waiting);
  std::size_t bytes = 0;
  for (const auto& [number, each] : loans_) bytes += each.waiting.size();
  if (bytes > kMaxWaitingBytes)
    loans_.erase(std::ranges::max_element(loans_, {}, [](const auto& each) { return each.second.waiting.size(); }));
}

}  // namespace nccl_skew::collect
