// Which job, and which part of it.
#pragma once

#include "command.h"

namespace nccl_skew::cli {

struct Selection {
  std::vector<std::string> paths;
  std::string job;
  std::string from;
  std::string to;
  std::string ranks;
  std::vector<std::string> communicators;
  std::string clock_tolerance = "10us";
  std::optional<double> threads;
};

// The options that fill in `selection`, and then `others`.
std::vector<Option> selection_options(Selection& selection, const std::vector<Option>& others);

}  // namespace nccl_skew::cli
