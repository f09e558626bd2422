#pragma once

#include <string>
#include <string_view>

namespace nccl_skew::cli {

inline constexpr const char* kProfilerLibrary = "libnccl-profiler-skew.so";

// The folder that holds the plugin, found from this program's own place. Throws Error.
std::string plugin_directory();

}  // namespace nccl_skew::cli
