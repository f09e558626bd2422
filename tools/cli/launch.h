#pragma once

#include <string>
#include <string_view>

namespace nccl_skew::cli {

inline constexpr const char* kProfilerLibrary = "libnccl-profiler-skew.so";

// The folder that holds the plugin, found from this program's own place. Throws Error.
std::string plugin_directory();

std::string shell_quoted(std::string_view text);

}  // namespace nccl_skew::cli
