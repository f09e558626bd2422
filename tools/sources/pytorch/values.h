// How PyTorch spells numbers, lists of ranks, calls and types.
#pragma once

#include <simdjson.h>

#include <optional>
#include <vector>

#include "nccl_skew/vocabulary.h"

namespace nccl_skew::pytorch {

using Json = simdjson::ondemand::value;

std::optional<std::int64_t> scaled_number(std::string_view token, std::int64_t scale);
std::optional<std::int64_t> integer(Json value);
std::string_view text_of(Json value);
std::vector<std::int64_t> rank_list(Json value);
Function function_of_call(std::string_view spelled);
std::uint64_t width_of(std::string_view type);

}  // namespace nccl_skew::pytorch
