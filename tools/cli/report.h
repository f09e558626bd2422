#pragma once

#include "cli/options/selection.h"
#include "model/report/report.h"
#include "parallel/transport.h"

namespace nccl_skew::cli {

struct ReportArguments {
  Selection selection;
  std::string format;
  std::string output;
  bool all = false;
  std::optional<double> price;
  std::string explain;
  std::vector<std::string> limits;
  std::string last;
  std::string baseline;
  std::string baseline_job;
  std::string topology;
  std::string telemetry;
  std::string hang_timeout;
  std::string finding;
  std::string bundle;
};
// With a `transport`, every process calls it and the first writes the report.
int report(const ReportArguments& arguments, Transport* transport = nullptr);

// For --finding. By its id, or its number in the text. Throws Error.
const Finding& choose_finding(const Report& report, const std::string& which);

// Writes as little of the traces as still gives that finding.
void write_evidence(const ReportArguments& arguments, const Report& report, const Finding& finding);

}  // namespace nccl_skew::cli
