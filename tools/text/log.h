// The command's own lines, through spdlog. Their text is made printable.
#pragma once

#include <string_view>

namespace nccl_skew {

// On standard error, after the command's name.
void complain(std::string_view message);
// On standard output, as it is: a running collector's log.
void log_event(std::string_view line);

}  // namespace nccl_skew
