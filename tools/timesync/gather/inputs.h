#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// Logs and traces, told apart by their content. "-" is a log on standard input. Throws Error.
Gathered gather(const std::vector<std::string>& paths, const std::string& job_id);

// Or may be one, in a form that is not read here.
bool is_log(const std::string& path);

}  // namespace nccl_skew::timesync
