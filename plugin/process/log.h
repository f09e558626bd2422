// The plugin's few lines on standard error. NCCL's logger is not used, since it is silent by default.
#pragma once

#include <string_view>

namespace nccl_skew::plugin {

// A line for which standard error has no room is left out.
void log_line(std::string_view text);

// Says a text once in the life of a process, and returns whether this was that time.
bool warn_once(std::string_view text);

}  // namespace nccl_skew::plugin
