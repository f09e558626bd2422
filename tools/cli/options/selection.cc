#include "selection.h"

#include "util/lists.h"

namespace nccl_skew::cli {

std::vector<Option> selection_options(Selection& selection, const std::vector<Option>& others) {
  std::vector<Option> options{
      {.names = "PATH",
       .value = &selection.paths,
       .help = "Traces or folders: ours, or of PyTorch's profiler or Flight Recorder, Nsight Systems or Inspector",
       .required = true},
      {"--job", &selection.job, "Which job, of several (default: the newest)", "ID"},
      {"--from", &selection.from, "Only from this time: after the job's start, such as 90s, or in UTC", "TIME"},
      {"--to", &selection.to, "Only up to this time", "TIME"},
      {"--ranks", &selection.ranks, "Only these ranks' waits, such as 0-7,16", "LIST"},
      {"--comm", &selection.communicators, "Only this communicator, by name or start of id; may be repeated", "NAME"},
      {"--clock-tolerance", &selection.clock_tolerance, "A clock within this is never a finding (default: 10us)",
       "TIME"},
      threads_option(selection.threads, "Use this many threads")};
  append(options, others);
  return options;
}

}  // namespace nccl_skew::cli
