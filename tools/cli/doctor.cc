#include "doctor/doctor.h"

#include <algorithm>

#include "cli/options/command.h"
#include "cli/output/output.h"
#include "launch.h"
#include "util/error.h"
#include "util/numbers.h"

namespace nccl_skew::cli {
namespace {

using namespace doctor;

struct DoctorArguments {
  std::string python;
  std::string nccl;
  std::string directory;
  int ranks = 0;
  std::string format;
  std::string output;
  std::string fail_on;
};

// Its absence is one of the faults to report.
std::string installed_plugin() {
  try {
    return plugin_directory() + "/" + kProfilerLibrary;
  } catch (const Error&) {
    return "";
  }
}

int run_doctor(const DoctorArguments& arguments) {
  if (!arguments.python.empty() && !arguments.nccl.empty()) throw UsageError("give --python or --nccl, and not both");

  const std::string format = choose_format(arguments.format, arguments.output, false);
  Checks checks;
  const Nccl nccl = check_nccl(arguments.nccl, arguments.python, checks);
  check_nccl_bugs(nccl, checks);
  check_plugin(nccl, installed_plugin(), checks);
  check_shared_memory(checks);
  check_cpus(nccl, only_if(arguments.ranks > 0, arguments.ranks), checks);
  check_folder(arguments.directory, checks);
  check_clocks(checks);

  Output output(arguments.output, {arguments.nccl, arguments.python});
  format == "json" ? write_json(output.stream(), nccl, checks) : write_text(output.stream(), checks);
  output.commit();
  const Status limit = arguments.fail_on == "warning" ? Status::kWarning : Status::kFault;
  const bool reached = std::ranges::any_of(checks, [&](const Check& check) { return check.status >= limit; });
  return reached && !arguments.fail_on.empty() ? kLimitExceeded : kDone;
}

Command describe_doctor(DoctorArguments& arguments) {
  return {"doctor",
          "Check this machine before a job, and say how to mend each fault",
          {{"--python", &arguments.python, "The job's Python, whose PyTorch is asked for its NCCL (default: python3)",
            "PROGRAM"},
           {"--nccl", &arguments.nccl, "Check this libnccl.so.2 instead", "FILE"},
           {"--dir", &arguments.directory, "Where traces would go (default: as the plugin chooses)", "DIR"},
           {.names = "--ranks",
            .value = &arguments.ranks,
            .help = "How many ranks will run on this host (default: one for each GPU)",
            .type = "N",
            .most = 4096},
           {.names = "--fail-on",
            .value = &arguments.fail_on,
            .help = "Exit with 3 on this or worse",
            .choices = {"fault", "warning"}},
           format_option(arguments.format, {"text", "json"}),
           output_option(arguments.output)},
          [&] { return run_doctor(arguments); },
          "Run it where the job will run: in its container, with its variables and its Python."};
}
const Registration kDoctor(70, describe_doctor);

}  // namespace
}  // namespace nccl_skew::cli
