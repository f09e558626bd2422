// Follows a running job as it makes communicators.
#pragma once

#include "sources/records/records.h"

namespace nccl_skew::collect {

// `newer`, with the communicators that `running` has made under the same indices. The new ones follow, and those that
// are forming come last. Nothing if it is more than that: its ranks differ, or a communicator's do, or most of the
// communicators would be forgotten ones.
std::optional<RecordedJob> renumber_as(const RecordedJob& running, RecordedJob newer);

}  // namespace nccl_skew::collect
