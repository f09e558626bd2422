// Finds the whole objects in a JSON file that is damaged. It is several times slower than JsonFile.
#pragma once

#include "json_file.h"

namespace nccl_skew {

// Calls `take` with each outermost object that is whole, other than the file's own, and with the value of each of
// `keys` that stands outside them. An object's key is empty. Returns how many objects were broken. Throws Error.
std::uint64_t salvage_json(TextFile& text, std::span<const std::string_view> keys,
                           const std::function<void(std::string_view key, simdjson::ondemand::value)>& take);

}  // namespace nccl_skew
