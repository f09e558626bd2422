// The parts of a report that tell how fast the job went.
#pragma once

#include <ostream>

#include "model/report.h"
#include "present/json_writer.h"

namespace nccl_skew {

// To the second, with the date once: "2026-03-01 02:10:07 to 02:14:30 UTC". Empty if unknown.
std::string describe_utc(const Report& report, Nanos begin, Nanos end);
// "41.2 GB/s", and then its share of the comparable rate.
std::array<std::string, 2> describe_bandwidth(const std::optional<Bandwidth>& bandwidth);

void write_steps(std::ostream& out, const Report& report);
void write_baseline(std::ostream& out, const Report& report);
void write_history(std::ostream& out, const Report& report, bool everything);

void write_utc(JsonWriter& json, std::string_view name, const Report& report, Nanos time);
void write_bandwidth(JsonWriter& json, std::string_view name, const std::optional<Bandwidth>& bandwidth);
// `steps`, `baseline` and `history`.
void write_pace_members(JsonWriter& json, const Report& report);

}  // namespace nccl_skew
