// Many jobs at once.
#pragma once

#include <ostream>

#include "history/store/store.h"

namespace nccl_skew::cluster {

using history::JobRecord;

// The costliest first.
std::vector<const JobRecord*> by_cost(const std::vector<JobRecord>& jobs);

// It fits a screen, unless `everything` is asked for.
void write_text(std::ostream& out, const std::vector<JobRecord>& jobs, bool everything);
void write_json(std::ostream& out, const std::vector<JobRecord>& jobs);
// The jobs have their parts. `pages` has the relative URLs of some, by their numbers.
void write_page(std::ostream& out, const std::vector<JobRecord>& jobs, const health::Health& health,
                const std::map<std::int64_t, std::string>& pages);

}  // namespace nccl_skew::cluster
