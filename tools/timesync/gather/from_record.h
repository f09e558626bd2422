// The ends of hosts' signed records, as readings and as series.
#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// About so many bytes of each. Says whether the folder has any record.
bool gather_from_records(const std::string& folder, std::size_t bytes, Gathered& gathered);

}  // namespace nccl_skew::timesync
