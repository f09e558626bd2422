// Weighs every job: which faults follow a GPU, a host, a rank number or a user. docs/reference/health.md has the rules.
#pragma once

#include "history/store/store.h"

namespace nccl_skew::history {

// Each host's record, and the evidence of its last jobs without their links. `jobs` have their parts, the oldest first.
health::Evidence weigh(const std::vector<JobRecord>& jobs, const std::map<std::string, Repair>& repairs);

// With links. By default it is of the 90 days up to the last job, and is kept in the history until that changes.
health::Evidence weigh(Store& store, Window window = {});

}  // namespace nccl_skew::history
