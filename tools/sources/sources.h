#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/source.h"
#include "sources/inputs/inputs.h"

namespace nccl_skew {

struct OpenedJob {
  std::unique_ptr<Source> source;
  std::vector<std::string> warnings;  // files that were passed over, and the other jobs that were found
  Skipped skipped;                    // in opening; the source counts the rest
};

// With `last`, only that much of its end is read.
// With a `transport`, all its processes call this. Another tool's files are then opened by the first alone, and the
// others get no source. Throws Error.
OpenedJob open_job(const std::vector<std::string>& paths, const JobChoice& choice, std::optional<Nanos> last = {},
                   Transport* transport = nullptr);

struct FoundJob {
  std::string name;  // its id, without what tells restarts and namesakes apart
  std::vector<std::string> paths;
  std::function<OpenedJob()> open;  // once
};

// Every job in our own traces among these files, the oldest first.
std::vector<FoundJob> find_recorded_jobs(const std::vector<InputFile>& files, std::vector<std::string>& problems);
// And in other tools'. Folders are separate jobs if they have the same ranks.
std::vector<FoundJob> find_imported_jobs(const std::vector<InputFile>& files, std::vector<std::string>& problems);

// Writes the part of a job's own traces that lies in that time, as one file that `open_job` reads. Throws Error.
void write_bundle(std::ostream& out, const std::vector<std::string>& paths, const std::string& job_id, Stretch time);

}  // namespace nccl_skew
