// The NCCL_SKEW_* variables. docs/settings.md lists them.
#pragma once

#include <string>
#include <vector>

namespace nccl_skew::plugin {

enum class Level { kKernel, kSampled, kAll };

struct Settings {
  bool enabled = true;
  std::string directory;  // empty: choose one
  Level level = Level::kSampled;
  std::vector<std::string> problems;  // a bad value keeps its default, and is described here
};

Settings read_settings();

}  // namespace nccl_skew::plugin
