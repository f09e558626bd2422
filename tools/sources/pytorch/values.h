// How PyTorch spells numbers, lists of ranks, calls and types.
#pragma once

#include <simdjson.h>

#include <optional>
#include <vector>

#include "pytorch.h"

namespace nccl_skew::pytorch {

using Json = simdjson::ondemand::value;

std::optional<std::int64_t> scaled_number(std::string_view token, std::int64_t scale);
std::optional<std::int64_t> integer(Json value);
std::string_view text_of(Json value);
std::vector<std::int64_t> rank_list(Json value);

}  // namespace nccl_skew::pytorch
