// The report, and raw records, as JSON.
#pragma once

#include "model/report/report.h"
#include "text/json_writer.h"

namespace nccl_skew {

void write_json(std::ostream& out, const Report& report);
// Its members.
void write_finding(JsonWriter& json, const Report& report, const Finding& finding);
void write_skipped(JsonWriter& json, const Skipped& skipped);
void write_submitter(JsonWriter& json, const Submitter& submitter);

// One line.
void write_record(std::ostream& out, std::uint64_t stream, const trace::Record& record);

}  // namespace nccl_skew
