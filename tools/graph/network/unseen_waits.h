// An operation that lacks a member's trace looks slow when that member comes late.
#pragma once

#include "network.h"

namespace nccl_skew {

// Charges what such an operation took beyond the quickest of its like to the unseen, at the operation's owner.
void find_waits_for_unseen(const Layout& layout, std::span<const Outcome> outcomes, std::span<NamedCharge> charges,
                           std::span<Delay> delays);

}  // namespace nccl_skew
