// Tells what the network's findings cost from what the rest of a noisy network does.
#pragma once

#include "graph/accounts/accounts.h"

namespace nccl_skew {

// The part of `whole`, the gain from a sound network, that mending all of the findings would bring.
LostTime price_named_network(const LostTime& whole, const Accounts& accounts, const Report& report);

}  // namespace nccl_skew
