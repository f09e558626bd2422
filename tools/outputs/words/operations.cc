#include "operations.h"

#include "model/proof.h"
#include "text/format.h"

namespace nccl_skew {

const char* main_cause(const Blame& blame) {
  const Nanos most = std::max({blame.arrival_jitter, blame.network_jitter, blame.unresolved});
  return most == 0                      ? ""
         : most == blame.arrival_jitter ? "arrival_jitter"
         : most == blame.network_jitter ? "network_jitter"
                                        : "unresolved";
}

Waits waits_of(const Operation& operation) {
  Waits waits;
  const Operation alone;  // whatever it stands for in totals
  for (const Call& call : operation.calls) waits.add(call.blame, alone);
  return waits;
}

std::optional<Stretch> span_of(const Operation& operation) {
  std::optional<Stretch> span;
  for (const Call& call : operation.calls) {
    if (!call.usable()) continue;
    const Nanos end = std::max(call.leave, call.release);
    span = span ? span->with({call.arrival, end}) : Stretch{call.arrival, end};
  }
  return span;
}

std::optional<Nanos> clock_offset_at(const Alignment& alignment, Index host, Nanos time) {
  const HostAlignment& row = alignment.hosts[host];
  if (!row.present || row.offsets.empty()) return std::nullopt;
  const auto& instants = alignment.instants;
  const auto next = static_cast<std::size_t>(std::ranges::upper_bound(instants, time) - instants.begin());
  if (next == 0) return row.offsets.front().estimate;
  if (next >= row.offsets.size()) return row.offsets.back().estimate;
  const Nanos before = row.offsets[next - 1].estimate;
  const double share = as_real(time - instants[next - 1]) / as_real(instants[next] - instants[next - 1]);
  return wrapping_add(before, to_nanos(share * as_real(wrapping_sub(row.offsets[next].estimate, before))));
}

std::optional<std::int64_t> rank_number(const Job& job, Index rank) {
  return rank == kNobody ? std::nullopt : std::optional(job.ranks[rank].number);
}

Index peer_of(const Job& job, const Call& call) {
  const bool has_peer = is_message(call.function) || has_root(call.function);
  return has_peer ? job.communicators[call.communicator].member_at(call.peer) : kNobody;
}

std::string clipped(std::string_view text, std::size_t limit) {
  std::string shown = printable(text);
  if (shown.size() <= limit) return shown;
  while ((static_cast<unsigned char>(shown[limit]) & 0xc0) == 0x80) --limit;
  return shown.substr(0, limit) + "...";
}

}  // namespace nccl_skew
