// Step time and the comparison with a baseline, for assets/pace.js.
#pragma once

#include "model/report/report.h"
#include "text/json_writer.h"

namespace nccl_skew::html {

void write_pace(JsonWriter& json, const Report& report);

}  // namespace nccl_skew::html
