// `report --finding`.
#pragma once

#include "model/report/report.h"
#include "report.h"

namespace nccl_skew::cli {

// By its id, or its number in the text. Throws Error.
const Finding& choose_finding(const Report& report, const std::string& which);

// Writes as little of the traces as still gives that finding.
void write_evidence(const ReportArguments& arguments, const Report& report, const Finding& finding);

}  // namespace nccl_skew::cli
