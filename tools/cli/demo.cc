// `demo`: a report on traces that come with the command.
#include <fmt/core.h>

#include <deque>
#include <filesystem>
#include <fstream>

#include "cli/output/output.h"
#include "example/traces.h"
#include "nccl_skew/file.h"
#include "report.h"
#include "util/error.h"

namespace nccl_skew::cli {

namespace {

struct DemoArguments {
  ReportArguments report;
  std::string directory;
};

int demo(DemoArguments arguments) {
  const TemporaryFolder scratch;
  std::deque<Temporary> files;
  if (!arguments.directory.empty()) std::filesystem::create_directories(arguments.directory);
  for (int rank = 0; const std::string_view trace : example_traces()) {
    const std::string name = fmt::format("/example-rank{}.skew", rank++);
    const std::string path =
        arguments.directory.empty() ? files.emplace_back(scratch.path() + name).path() : arguments.directory + name;
    if (!(std::ofstream(path, std::ios::binary) << trace << std::flush)) throw cannot("write", path);
    arguments.report.selection.paths.push_back(path);
  }
  complain(
      "this job ran on real NCCL with a CPU stand-in for the GPUs. Rank 3 collects garbage in every step, and node2's "
      "clock is 80 ms ahead");
  arguments.report.format = choose_format(arguments.report.format, arguments.report.output, true);
  return report(arguments.report);
}

Command describe_demo(DemoArguments& arguments) {
  return {
      "demo",
      "Report on an example job; no GPU is needed",
      {format_option(arguments.report.format, {"text", "json", "html"}),
       {"-o,--output", &arguments.report.output, "Write here instead of to standard output, such as demo.html", "FILE"},
       {"--dir", &arguments.directory, "Keep the example's traces here, to try other commands on", "DIR"}},
      [&] { return demo(arguments); }};
}
const Registration kDemo(5, describe_demo);

}  // namespace

}  // namespace nccl_skew::cli
