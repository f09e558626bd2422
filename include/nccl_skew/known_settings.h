// Which environment variables may stand in a trace or a report. Users mail those, and any other may hold a secret.
#pragma once

#include <string_view>

namespace nccl_skew {

bool is_known_setting(std::string_view name);

}  // namespace nccl_skew
