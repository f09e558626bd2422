#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "cli/options/command.h"
#include "cli/options/values.h"
#include "cli/output/output.h"
#include "cli/shared/policy.h"
#include "text/format.h"
#include "timesync/assess/assess.h"
#include "timesync/gather/gather.h"
#include "timesync/host/host.h"
#include "timesync/outputs/outputs.h"
#include "timesync/series/series.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

using namespace timesync;

struct ClockArguments {
  std::vector<std::string> paths;
  std::string job;
  std::string format;
  std::string output;
  std::optional<Nanos> max_offset;
  std::optional<double> max_drift;
  std::optional<Nanos> duration;
  std::string policy;
  bool no_gpus = false;
  bool all = false;
};

// Says on standard error what a script that set this limit needs to know. Returns the exit status.
int hold_to(const ClockReport& report, std::string_view option, Judgement ClockResult::*which) {
  constexpr int kNamed = 10;
  Verdict worst = Verdict::kNotJudged;
  for (const ClockResult& clock : report.clocks) worst = std::max(worst, (clock.*which).verdict);
  if (worst == Verdict::kNotJudged) complain("{}: there was no clock that it could be applied to", option);
  int named = 0;
  for (const ClockResult& clock : report.clocks) {
    if (worst > Verdict::kWithin && (clock.*which).verdict == worst && named++ < kNamed)
      complain("{}: {}: {}", option, title_of(clock), (clock.*which).reason);
  }
  return worst >= Verdict::kUntrusted ? kLimitExceeded : worst == Verdict::kNotJudged ? kFailed : kDone;
}

std::atomic<bool> g_interrupted{false};

// Ctrl-C ends the watching, and what was seen is still reported.
Gathered watch(Nanos duration, bool probe_gpus, const Policy& policy) {
  const auto before = std::signal(SIGINT, [](int) { g_interrupted = true; });
  if (isatty(STDERR_FILENO) != 0) complain("watching for {}; Ctrl-C ends it early", format_duration(duration));

  auto readings = std::async(std::launch::async, [&] {
    std::vector<Reading> taken;
    HostReader reader(policy);
    for (const RawTime start = raw_now();
         policy.given && !g_interrupted && (taken.empty() || raw_now() - start <= duration);) {
      if (raw_now() - start >= std::ssize(taken) * kSecond) taken.push_back(reader.read());
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return taken;
  });
  Watched watched = watch_machine(duration, probe_gpus, g_interrupted);
  watched.gathered.readings[""] = readings.get();
  std::signal(SIGINT, before);
  return std::move(watched.gathered);
}

int run_clock(const ClockArguments& arguments) {
  const Policy policy = read_policy(arguments.policy);
  const Limits limits{arguments.max_offset.value_or(policy.max_offset.value_or(Limits().offset)),
                      arguments.max_drift.value_or(Limits().drift_ppb), arguments.max_offset.has_value(),
                      arguments.max_drift.has_value()};
  const bool watches = arguments.paths.empty();
  if (!watches && (arguments.duration || arguments.no_gpus))
    throw UsageError("--duration and --no-gpus are for watching this machine, with no PATH");
  if (watches && !arguments.job.empty()) throw UsageError("--job needs the PATH of traces");
  const Nanos duration = arguments.duration.value_or(10 * kSecond);
  const std::string format = choose_format(arguments.format, arguments.output, true);
  if (is_log(arguments.output))
    throw Error(arguments.output + ": this is a time daemon's log, and would be overwritten");
  std::vector<std::string> inputs = arguments.paths;
  inputs.push_back(arguments.policy);
  Output output(arguments.output, inputs);
  Gathered gathered = watches ? watch(duration, !arguments.no_gpus, policy) : gather(arguments.paths, arguments.job);
  const Attestor attestor = attest(gathered, policy);
  const ClockReport report = assess(std::move(gathered), limits);
  if (format == "json") {
    write_json(output.stream(), report);
  } else if (format == "html") {
    write_html(output.stream(), report);
  } else {
    write_text(output.stream(), report, arguments.all);
  }
  output.commit();
  const int offset = limits.offset_set ? hold_to(report, "--max-offset", &ClockResult::offset_judgement) : kDone;
  const int drift = limits.drift_set ? hold_to(report, "--max-drift", &ClockResult::drift_judgement) : kDone;
  return std::max({offset, drift, policy.given ? hold_to_policy(attestor, report.findings) : kDone});
}

Command describe_clock(ClockArguments& arguments) {
  return {
      "clock",
      "Say how good the time is: this machine's, a trace's, or that in a time daemon's log",
      {{.names = "PATH",
        .value = &arguments.paths,
        .help = "Traces, folders, or logs of ptp4l, phc2sys, ts2phc, synce4l or chrony; ESMC captures; - for a log on "
                "standard input"},
       {"--policy", &arguments.policy, "Exit with 3 if the time does not come from where this TOML file says", "FILE"},
       {"--max-offset", parsed(arguments.max_offset, parse_duration),
        "Exit with 3 if a disciplined clock is further off, or its time cannot be trusted (default: 1us, which is "
        "only reported)",
        "TIME"},
       {"--max-drift", parsed(arguments.max_drift, parse_drift),
        "Exit with 3 if one drifts faster (default: 100ppb, which is only reported)", "PPB"},
       {"--duration", parsed(arguments.duration, parse_duration),
        "With no PATH, how long to watch this machine (default: 10s)", "TIME"},
       {"--no-gpus", &arguments.no_gpus, "Do not probe GPU timers, which pauses a job that is running on them"},
       {"--job", &arguments.job, "Which job, of several (default: the newest)", "ID"},
       format_option(arguments.format, {"text", "json", "html"}),
       output_option(arguments.output),
       {"--all", &arguments.all, "Show every clock and event in full"}},
      [&] { return run_clock(arguments); }};
}
const Registration kClock(60, describe_clock);

}  // namespace
}  // namespace nccl_skew::cli
