// An overview in Prometheus's text format. docs/reference/collector.md lists the metrics.
#pragma once

#include "model/report/collector_counts.h"
#include "overview.h"

namespace nccl_skew::collect {

std::string metrics_page(const Overview& overview, const ServerCounts& counts);

}  // namespace nccl_skew::collect
