#include "match/wires.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

struct End {
  std::tuple<std::int32_t, std::int32_t, std::uint8_t, std::uint32_t> message;  // sender, receiver, channel, step
  trace::Step step;
  const Visit* visit;
  std::uint32_t planned_steps;
  std::uint32_t nic;

  bool operator<(const End& other) const { return message < other.message; }
};

void pair_ends(const Job& job, Index operation, std::vector<End>& sends, std::vector<End>& receives,
               std::vector<Wire>& wires) {
  std::sort(sends.begin(), sends.end());
  std::sort(receives.begin(), receives.end());
  auto send = sends.begin();
  for (auto receive = receives.begin(); receive != receives.end(); ++receive) {
    while (send != sends.end() && *send < *receive) ++send;
    if (send == sends.end()) return;
    if (*receive < *send || !send->step.begun || !receive->step.ended) continue;

    // A message queues behind its predecessor, so without that one's arrival its own time on the wire is unknown.
    auto previous = receive->message;
    RawTime free = receive->step.begun;
    if (std::get<3>(previous)-- > 0) {
      const bool known =
          receive != receives.begin() && std::prev(receive)->message == previous && std::prev(receive)->step.ended;
      free = known ? std::max(free, std::prev(receive)->step.ended) : RawTime{};
    }
    const std::uint64_t bytes = std::max(send->step.bytes, receive->step.bytes);
    wires.push_back({.operation = operation,
                     .from = send->visit->rank,
                     .to = receive->visit->rank,
                     .channel = std::get<2>(previous),
                     .proves = completion_is_arrival(job, *receive->visit, bytes),
                     .steps = send->planned_steps,
                     .bytes = bytes,
                     .ready = send->step.begun,
                     .free = free,
                     .arrived = receive->step.ended,
                     .from_nic = send->nic,
                     .to_nic = receive->nic});
  }
}

}  // namespace

std::vector<Wire> pair_wires(const Job& job, const std::vector<Operation>& operations, Transfers& transfers) {
  std::vector<Wire> wires;
  std::vector<End> sends;
  std::vector<End> receives;
  std::vector<std::uint64_t> newest(transfers.size());
  for (Index index = 0; index < operations.size() && !transfers.empty(); ++index) {
    sends.clear();
    receives.clear();
    for (const Visit& visit : operations[index].visits) {
      const Index process = job.ranks[visit.rank].process;
      if (process >= transfers.size()) continue;
      const auto node = transfers[process].extract(visit.serial);
      if (!node) continue;
      newest[process] = visit.serial;
      for (const trace::Transfer& transfer : node.mapped()) {
        const std::int32_t sender = transfer.send ? visit.position : transfer.peer;
        const std::int32_t receiver = transfer.send ? transfer.peer : visit.position;
        for (const trace::Step& step : transfer.steps) {
          (transfer.send ? sends : receives)
              .push_back({{sender, receiver, transfer.channel, step.index},
                          step,
                          &visit,
                          transfer.planned_steps,
                          transfer.nic});
        }
      }
    }
    if (!operations[index].mismatched) pair_ends(job, index, sends, receives, wires);
  }

  // Transfers whose operation was dropped would otherwise stay for ever.
  constexpr std::uint64_t kSerialsKept = 1 << 15;
  for (Index process = 0; process < transfers.size(); ++process) {
    auto& own = transfers[process];
    if (newest[process] > kSerialsKept) own.erase(own.begin(), own.lower_bound(newest[process] - kSerialsKept));
  }
  return wires;
}

}  // namespace nccl_skew
