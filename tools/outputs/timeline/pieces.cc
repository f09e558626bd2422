#include "pieces.h"

#include <fmt/core.h>

namespace nccl_skew::exporting {
namespace {

// Blame for the network is part wait behind a slow link, and the rest a transfer that took too long.
Nanos network_wait(const Call& call) {
  const Blame& blame = call.blame;
  return std::clamp<Nanos>(call.release - call.arrival - blame.arrival_jitter - blame.unresolved, 0,
                           blame.network_jitter);
}

Event wait_event(const Job& job, const Call& call, Category category, std::string name) {
  Event event{category, std::move(name)};
  const auto waited_on = rank_number(job, call.blame.waited_for);
  // The culprit is that of the largest part.
  const bool rooted = name_of(category) == main_cause(call.blame) && category != Category::kUnresolved;
  const auto culprit = rank_number(job, rooted ? call.blame.culprit : kNobody);
  if (waited_on) event.details.push_back({"waited_on", *waited_on});
  if (culprit) event.details.push_back({"culprit", *culprit});
  if (category == Category::kArrivalJitter && waited_on) {
    event.name = fmt::format("wait for rank {}", culprit.value_or(*waited_on));
    if (culprit && culprit != waited_on) event.qualifier = fmt::format("through rank {}", *waited_on);
  } else if (culprit) {
    event.qualifier = fmt::format("at rank {}", *culprit);
  }
  return event;
}

}  // namespace

Nanos end_of(const Call& call) {
  return std::max(call.leave, call.release + call.blame.network_jitter - network_wait(call));
}

Event describe_call(const Job& job, const Operation& operation, const Call& call) {
  constexpr std::size_t kLongestName = 60;
  const std::string communicator = clipped(communicator_name(job, operation.communicator), kLongestName);
  Event event{Category::kCollective, std::string(name_of(call.function))};
  event.details = {{"sequence", static_cast<std::int64_t>(operation.sequence)},
                   {"communicator", communicator},
                   {"rank", job.ranks[call.rank].number},
                   {"bytes", static_cast<std::int64_t>(call.bytes)}};
  if (call.algorithm != Algorithm::kUnknown)
    event.details.push_back({"algorithm", fmt::format("{} {}", name_of(call.algorithm), name_of(call.protocol))});
  event.qualifier = fmt::format("#{}", operation.sequence);
  if (const auto peer = rank_number(job, peer_of(job, call))) {
    const bool message = is_message(call.function);
    event.details.push_back({message ? "peer" : "root", *peer});
    event.qualifier += fmt::format(" {} rank {}",
                                   !message                           ? "root"
                                   : call.function == Function::kSend ? "to"
                                                                      : "from",
                                   *peer);
  }
  event.qualifier += fmt::format(" in {}, {} bytes", communicator, call.bytes);
  return event;
}

std::vector<Piece> split_call(const Job& job, const Call& call) {
  std::vector<Piece> pieces;
  Nanos time = call.arrival;
  const auto add = [&](Nanos length, const auto& make) {
    if (length <= 0) return;
    pieces.push_back({{time, time + length}, make()});
    time += length;
  };
  const auto wait = [&](Nanos length, Category category, const char* name) {
    add(length, [&] { return wait_event(job, call, category, name); });
  };
  const Blame& blame = call.blame;
  const Nanos relayed = network_wait(call);
  const Nanos excess = blame.network_jitter - relayed;
  wait(call.release - call.arrival - blame.arrival_jitter - relayed - blame.unresolved, Category::kOverlapped,
       "wait, counted elsewhere");
  wait(blame.unresolved, Category::kUnresolved, "wait within the error bound");
  wait(relayed, Category::kNetworkJitter, "wait for the network");
  wait(blame.arrival_jitter, Category::kArrivalJitter, "wait");
  add(end_of(call) - excess - time, [&] {
    return Event{Category::kTransfer, call.true_stop ? "transfer" : "transfer, end not stamped"};
  });
  add(excess, [] { return Event{Category::kNetworkJitter, "slow transfer"}; });
  return pieces;
}

std::vector<Piece> phases_of(const Call& call) {
  std::vector<Piece> phases;
  if (!call.synced && !call.computed) return phases;
  Nanos time = call.arrival;
  for (const auto& [name, stamp] : {std::pair("initial sync", call.synced), std::pair("compute", call.computed),
                                    std::pair("final sync", call.stop)}) {
    if (stamp <= call.start || stamp > call.stop) continue;
    const double share = as_real(stamp - call.start) / as_real(call.stop - call.start);
    const Nanos end = call.arrival + to_nanos(share * as_real(call.leave - call.arrival));
    if (end <= time) continue;
    phases.push_back({{time, end}, {Category::kPhase, name}});
    time = end;
  }
  return phases;
}

}  // namespace nccl_skew::exporting
