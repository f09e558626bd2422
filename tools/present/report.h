#pragma once

#include <ostream>

#include "model/report.h"
#include "present/json_writer.h"

namespace nccl_skew {

// It fits a screen: long tables show their worst rows, unless `everything` is asked for.
void write_text(std::ostream& out, const Report& report, bool everything);
void write_json(std::ostream& out, const Report& report);
void write_json_members(JsonWriter& json, const Report& report);

std::string verdict_without_findings(const Report& report);

// The same in every report on the same fault: "arrival_jitter:device:3".
std::string finding_id(const Job& job, const Finding& finding);

}  // namespace nccl_skew
