// The switches and hosts that a page has room for, and the way of the guilty flows through them.
#pragma once

#include "routes.h"

namespace nccl_skew {

FabricMap draw_map(const Routes& routes, const Report& report);

}  // namespace nccl_skew
