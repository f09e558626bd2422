// The fields that tell how fast the job went.
#pragma once

#include "model/report/report.h"
#include "text/json_writer.h"

namespace nccl_skew {

void write_bandwidth(JsonWriter& json, std::string_view name, const std::optional<Bandwidth>& measured);
// `steps`, `baseline` and `history`.
void write_pace_members(JsonWriter& json, const Report& report);

}  // namespace nccl_skew
