// The series of gnmic's Prometheus outputs, asked for through `curl`.
#pragma once

#include "samples.h"

namespace nccl_skew {

bool is_url(std::string_view place);
// With no password.
std::string shown_url(const std::string& url);

// Throws Error.
void ask_prometheus(const std::string& url, WallTime from, WallTime to, Nanos patience, Samples& samples);

}  // namespace nccl_skew
