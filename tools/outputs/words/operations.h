// What the views of single operations share.
#pragma once

#include <optional>

#include "model/report/report.h"

namespace nccl_skew {

// The cause of most of a call's wait, as reports spell it. Empty if it lost no time.
const char* main_cause(const Blame& blame);

Waits waits_of(const Operation& operation);

// From the first arrival to the last leaving. Nothing if no call has usable stamps.
std::optional<Stretch> span_of(const Operation& operation);

// The host's clock minus the reference host's, between the alignment's instants. Nothing if it took no part.
std::optional<Nanos> clock_offset_at(const Alignment& alignment, Index host, Nanos time);

std::optional<std::int64_t> rank_number(const Job& job, Index rank);
// The other end of a send or receive, or the root of a collective that has one. Else kNobody.
Index peer_of(const Job& job, const Call& call);
// Printable, and cut short after `limit` bytes.
std::string clipped(std::string_view text, std::size_t limit);

}  // namespace nccl_skew
