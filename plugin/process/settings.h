// The NCCL_SKEW_* variables. docs/reference/plugin.md lists them.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

namespace nccl_skew::plugin {

enum class Level { kKernel, kSampled, kAll };

struct Settings {
  bool enabled = true;
  std::string directory;  // empty: choose one
  std::string chain;      // a second profiler plugin
  Level level = Level::kSampled;
  double budget = 0.001;              // of the job's time, for stamps; 0 is none
  bool threads = true;                // the launching ones are watched
  std::vector<std::string> problems;  // a bad value keeps its default, and is described here
};

Settings read_settings();

// The place among `choices` of a variable's value, in any case. An unset or bad one gives `fallback`, and a bad one is
// described in `problems`.
int choose_index(const char* name, std::initializer_list<const char*> choices, int fallback,
                 std::vector<std::string>& problems);

// `choices` are in the order of the value's enumerators, or {"0", "1"} for a bool.
template <class Value>
void choose(const char* name, std::initializer_list<const char*> choices, Value& value,
            std::vector<std::string>& problems) {
  value = static_cast<Value>(choose_index(name, choices, static_cast<int>(value), problems));
}

}  // namespace nccl_skew::plugin
