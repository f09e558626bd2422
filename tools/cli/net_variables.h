#pragma once

#include <string>
#include <utility>
#include <vector>

namespace nccl_skew::cli {

using Variables = std::vector<std::pair<std::string, std::string>>;

// What puts our net plugin around the one that NCCL would load now. Applying them twice changes nothing.
Variables net_variables();

}  // namespace nccl_skew::cli
