#pragma once

#include <string_view>
#include <vector>

namespace nccl_skew::cli {

// The fixture v2/marked.
std::vector<std::string_view> example_traces();

}  // namespace nccl_skew::cli
