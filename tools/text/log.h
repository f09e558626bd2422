// The command's own lines, through spdlog. Their text is made printable.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>

namespace nccl_skew {

// On standard error, after the command's name.
void complain(std::string_view message);
template <class First, class... Rest>
void complain(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  complain(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}
void warn_of(std::span<const std::string> warnings);
// On standard output, as it is: a running collector's log.
void log_event(std::string_view line);

}  // namespace nccl_skew
