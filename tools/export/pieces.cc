#include "export/pieces.h"

#include <fmt/core.h>

namespace nccl_skew::exporting {
namespace {

// Blame for the network is part wait behind a slow link, and the rest a transfer that took too long.
Nanos network_wait(const Visit& visit) {
  const Blame& blame = visit.blame;
  return std::clamp<Nanos>(visit.release - visit.arrival - blame.arrival_jitter - blame.unresolved, 0,
                           blame.network_jitter);
}

Event wait_event(const Job& job, const Visit& visit, Category category, std::string name) {
  Event event{category, std::move(name)};
  const auto waited_on = rank_number(job, visit.blame.waited_for);
  // The culprit is that of the largest part.
  const bool rooted = name_of(category) == main_cause(visit.blame) && category != Category::kUnresolved;
  const auto culprit = rank_number(job, rooted ? visit.blame.culprit : kNobody);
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

Nanos end_of(const Visit& visit) {
  return std::max(visit.leave, visit.release + visit.blame.network_jitter - network_wait(visit));
}

Event describe_visit(const Job& job, const Operation& operation, const Visit& visit) {
  constexpr std::size_t kLongestName = 60;
  const std::string communicator = clipped(communicator_name(job, operation.communicator), kLongestName);
  Event event{Category::kCollective, std::string(name_of(visit.function))};
  event.details = {{"sequence", static_cast<std::int64_t>(operation.sequence)},
                   {"communicator", communicator},
                   {"rank", job.ranks[visit.rank].number},
                   {"bytes", static_cast<std::int64_t>(visit.bytes)}};
  if (visit.algorithm != Algorithm::kUnknown)
    event.details.push_back({"algorithm", fmt::format("{} {}", name_of(visit.algorithm), name_of(visit.protocol))});
  event.qualifier = fmt::format("#{}", operation.sequence);
  if (const auto peer = rank_number(job, peer_of(job, visit))) {
    const bool message = is_message(visit.function);
    event.details.push_back({message ? "peer" : "root", *peer});
    event.qualifier += fmt::format(" {} rank {}",
                                   !message                            ? "root"
                                   : visit.function == Function::kSend ? "to"
                                                                       : "from",
                                   *peer);
  }
  event.qualifier += fmt::format(" in {}, {} bytes", communicator, visit.bytes);
  return event;
}

std::vector<Piece> split_visit(const Job& job, const Visit& visit) {
  std::vector<Piece> pieces;
  Nanos time = visit.arrival;
  const auto add = [&](Nanos length, const auto& make) {
    if (length <= 0) return;
    pieces.push_back({{time, time + length}, make()});
    time += length;
  };
  const auto wait = [&](Nanos length, Category category, const char* name) {
    add(length, [&] { return wait_event(job, visit, category, name); });
  };
  const Blame& blame = visit.blame;
  const Nanos relayed = network_wait(visit);
  const Nanos excess = blame.network_jitter - relayed;
  wait(visit.release - visit.arrival - blame.arrival_jitter - relayed - blame.unresolved, Category::kOverlapped,
       "wait, counted elsewhere");
  wait(blame.unresolved, Category::kUnresolved, "wait within the error bound");
  wait(relayed, Category::kNetworkJitter, "wait for the network");
  wait(blame.arrival_jitter, Category::kArrivalJitter, "wait");
  add(end_of(visit) - excess - time, [&] {
    return Event{Category::kTransfer, visit.true_stop ? "transfer" : "transfer, end not stamped"};
  });
  add(excess, [] { return Event{Category::kNetworkJitter, "slow transfer"}; });
  return pieces;
}

std::vector<Piece> phases_of(const Visit& visit) {
  std::vector<Piece> phases;
  if (!visit.synced && !visit.computed) return phases;
  Nanos time = visit.arrival;
  for (const auto& [name, stamp] : {std::pair("initial sync", visit.synced), std::pair("compute", visit.computed),
                                    std::pair("final sync", visit.stop)}) {
    if (stamp <= visit.start || stamp > visit.stop) continue;
    const double share = as_real(stamp - visit.start) / as_real(visit.stop - visit.start);
    const Nanos end = visit.arrival + to_nanos(share * as_real(visit.leave - visit.arrival));
    if (end <= time) continue;
    phases.push_back({{time, end}, {Category::kPhase, name}});
    time = end;
  }
  return phases;
}

}  // namespace nccl_skew::exporting
