// An overview in Prometheus's text format. docs/reference/collector.md lists the metrics.
#pragma once

#include "model/report/collector_counts.h"
#include "overview.h"

namespace nccl_skew::collect {

std::string metrics_page(const Overview& overview, const health::Health& health, const ServerCounts& counts);
// For node_exporter's textfile collector.
std::string metrics_page(const health::Health& health, WallTime now);

}  // namespace nccl_skew::collect
