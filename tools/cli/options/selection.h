// Which job, and which part of it.
#pragma once

#include "command.h"

namespace nccl_skew::cli {

// The values stay text until a command parses them, so that of several MPI processes only one tells of a mistake.
struct Selection {
  std::vector<std::string> paths;
  std::string job;
  std::string from;
  std::string to;
  std::string ranks;
  std::vector<std::string> communicators;
  std::string clock_tolerance = "10us";
  int threads = 0;
};

inline Option threads_option(int& threads, const std::string& help) {
  return {.names = "--threads",
          .value = &threads,
          .help = help + " (default: one for each core)",
          .type = "N",
          .most = 1024};
}

// The options that fill in `selection`, and then `others`.
std::vector<Option> selection_options(Selection& selection, const std::vector<Option>& others);

}  // namespace nccl_skew::cli
