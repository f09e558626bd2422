// The options of `env` and `run` that concern the job's network, as variables.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/options/command.h"

namespace nccl_skew::cli {

using Variables = std::vector<std::pair<std::string, std::string>>;

struct NetArguments {
  bool wrap = false;
  bool rebind = false;
  std::string traffic_class;
};

// `others`, and then these.
std::vector<Option> with_net_options(NetArguments& arguments, std::vector<Option> others);
// Throws UsageError.
Variables net_variables(const NetArguments& arguments);

}  // namespace nccl_skew::cli
