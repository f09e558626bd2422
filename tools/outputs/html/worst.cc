#include "worst.h"

#include "outputs/words/words.h"
#include "page.h"

namespace nccl_skew::html {
namespace {

using Stall = WorstOperations::Stall;

constexpr std::size_t kOverall = 6;
constexpr std::size_t kCulprits = 512;
constexpr std::size_t kDrawn = 32;

// Of a large group: the last half of kDrawn to arrive, and the rest evenly from the first on.
std::vector<const Call*> drawn_calls(const Operation& operation) {
  std::vector<const Call*> calls;
  for (const Call& call : operation.calls) {
    if (call.usable()) calls.push_back(&call);
  }
  if (calls.size() <= kDrawn) return calls;
  std::ranges::stable_sort(calls, {}, [](auto* one) { return one->arrival; });
  constexpr std::size_t kHalf = kDrawn / 2;
  std::vector<const Call*> drawn;
  for (std::size_t i = 0; i < kHalf; ++i) drawn.push_back(calls[i * (calls.size() - kHalf) / kHalf]);
  drawn.insert(drawn.end(), calls.end() - kHalf, calls.end());
  return drawn;
}

Stall reduce(Stall stall, const Operation& operation, const Alignment& alignment) {
  stall.operation = {operation.communicator, operation.function, operation.sequence};
  stall.members = operation.calls.size();
  stall.first_arrival = span_of(operation)->begin;
  for (const Call* call : drawn_calls(operation)) {
    stall.operation.calls.push_back(*call);
    stall.errors.push_back(alignment.ranks[call->rank].error);
  }
  return stall;
}

Index most_blamed(const Operation& operation) {
  std::map<Index, Total> blamed;
  for (const Call& call : operation.calls)
    blamed[call.blame.culprit] += call.blame.arrival_jitter + call.blame.network_jitter;
  return std::ranges::max_element(blamed, {}, [](auto& one) { return one.second; })->first;
}

}  // namespace

void WorstOperations::add(const Operation& operation, const Alignment& alignment) {
  const Waits waits = waits_of(operation);
  if (operation.first || waits.total() <= floor_) return;
  const Stall stall{
      .wait = waits.total(),
      .culprit = waits.unresolved > waits.total() / 2 ? kNobody : most_blamed(operation),
      .cause = waits.network_jitter > waits.arrival_jitter ? Cause::kNetworkJitter : Cause::kArrivalJitter};
  if (overall_.size() < kOverall || stall.wait > overall_.begin()->first) {
    overall_.emplace(stall.wait, reduce(stall, operation, alignment));
    if (overall_.size() > kOverall) overall_.erase(overall_.begin());
  }
  const bool by_rank = stall.cause == Cause::kArrivalJitter;
  Stall& own = by_culprit_[{stall.cause, by_rank ? stall.culprit : operation.communicator}];
  if (stall.wait > own.wait) own = reduce(stall, operation, alignment);
  if (by_culprit_.size() <= 2 * kCulprits) return;
  floor_ = median(to_vector(by_culprit_, [](const auto& entry) { return entry.second.wait; }));
  std::erase_if(by_culprit_, [&](const auto& entry) { return entry.second.wait <= floor_; });
}

bool WorstOperations::shows(const Stall& stall, const Finding& finding) {
  if (stall.cause != finding.cause) return false;
  if (finding.cause == Cause::kArrivalJitter) return contains(finding.ranks, stall.culprit);
  return finding.communicator != kNobody ? finding.communicator == stall.operation.communicator
                                         : std::ranges::any_of(stall.operation.calls, [&](const Call& call) {
                                             return contains(finding.ranks, call.rank);
                                           });
}

std::vector<const Stall*> WorstOperations::choose(const Report& report) const {
  constexpr std::size_t kMost = 24;
  std::vector<const Stall*> chosen;
  for (const auto& [wait, stall] : overall_) chosen.push_back(&stall);
  for (const Finding& finding : report.findings) {
    if (chosen.size() == kMost) break;
    if (std::ranges::any_of(chosen, [&](const Stall* stall) { return shows(*stall, finding); })) continue;
    const Stall* best = nullptr;
    for (const auto& [key, stall] : by_culprit_) {
      if (shows(stall, finding) && (best == nullptr || stall.wait > best->wait)) best = &stall;
    }
    if (best != nullptr) chosen.push_back(best);
  }
  std::ranges::stable_sort(chosen, std::greater(), [](auto* one) { return one->wait; });
  return chosen;
}

void WorstOperations::write(JsonWriter& json, const Job& job, const Stall& stall) {
  const Operation& operation = stall.operation;
  const Call& any = operation.calls.front();
  json.field("name", operation_name(operation.function, operation.sequence));
  write_name(json, "communicator", communicator_name(job, operation.communicator));
  json.field("bytes", any.bytes);
  json.text_or_null("algorithm", any.algorithm == Algorithm::kUnknown ? "" : name_of(any.algorithm));
  json.field("time", stall.first_arrival);
  json.field("wait", stall.wait);
  json.field("members", stall.members);
  json.field("cause", stall.cause);
  json.field("culprit", rank_number(job, stall.culprit));
  auto error = stall.errors.begin();
  json.objects("visits", operation.calls, [&](const Call& call) {
    json.field("rank", job.ranks[call.rank].number);
    write_name(json, "host", job.host_of(call.rank).name);
    json.field("arrival", call.arrival - stall.first_arrival);
    json.field("release", call.release - stall.first_arrival);
    json.field("leave", call.leave - stall.first_arrival);
    json.field("trueStop", call.true_stop);
    // The error is the estimate minus the truth.
    json.field("earlier", error->upper);
    json.field("later", -(error++)->lower);
    json.field("arrival_jitter", call.blame.arrival_jitter);
    json.field("network_jitter", call.blame.network_jitter);
    json.field("cause", main_cause(call.blame));
    json.field("waitedOn", rank_number(job, call.blame.waited_for));
    json.field("culprit", rank_number(job, call.blame.culprit));
  });
}

}  // namespace nccl_skew::html
