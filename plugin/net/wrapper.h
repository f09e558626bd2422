#pragma once

#include <string_view>

#include "net/carrier.h"

namespace nccl_skew::plugin {

// The site's table with the meter in front of its connections and messages. Null if `symbol` is not a net interface of
// version 10 to 12.
OfferedNetwork* wrap_network(std::string_view symbol, const void* site_table);

}  // namespace nccl_skew::plugin
