// Every job's findings, and each host's and GPU's record.
#pragma once

#include "history/weigh/weigh.h"

namespace nccl_skew::history {

struct Reading {
  Nanos settled = 0;  // a job with a file that is newer than this is left for later
  const std::atomic<bool>* cancelled = nullptr;
};

struct Outcome {
  std::vector<std::string> problems;  // with files
  std::vector<std::string> warnings;  // of the jobs that were read
  Skipped skipped;
  bool growing = false;  // a job was left for later
};

// Analyses and records the jobs under these paths that are new or have changed. Throws Error.
Outcome read_traces(Store& store, const std::vector<std::string>& paths, const Reading& reading = {});
// One job, whatever the history has.
void read_job(Store& store, const std::vector<std::string>& paths, const std::string& id, Outcome& outcome);

}  // namespace nccl_skew::history
