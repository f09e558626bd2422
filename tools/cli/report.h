#pragma once

#include "cli/selection.h"

namespace nccl_skew::cli {

struct ReportArguments {
  Selection selection;
  std::string format = "text";
  std::string output;
  bool all = false;
  std::optional<double> price;
  std::string explain;
  std::vector<std::string> limits;
  std::string last;
  std::string baseline;
  std::string baseline_job;
  std::string topology;
  std::string hang_timeout;
};
int report(const ReportArguments& arguments);

}  // namespace nccl_skew::cli
