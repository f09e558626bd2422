// Nsight Systems' SQLite exports. Both throw Error, without the file's name.
#pragma once

#include "model/nsight_session.h"
#include "sources/captures/captures.h"

namespace nccl_skew {

std::vector<Capture> read_nsight_export(const std::string& path);
// The same for a .nsys-rep, through the user's nsys.
std::vector<Capture> read_nsight_report(const std::string& path);
NsightSession read_nsight_session(const std::string& path);

}  // namespace nccl_skew
