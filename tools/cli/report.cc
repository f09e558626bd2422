#include "report.h"

#include <filesystem>
#include <thread>

#include "analysis/analysis.h"
#include "cli/options/values.h"
#include "cli/output/output.h"
#include "diagnose/baseline/baseline.h"
#include "nccl_skew/number.h"
#include "outputs/explain/explain.h"
#include "outputs/html/html.h"
#include "outputs/json/json.h"
#include "outputs/text/text.h"
#include "outputs/ticket/ticket.h"
#include "parallel/mpi/mpi.h"
#include "sources/slurm/slurm.h"
#include "sources/sources.h"
#include "sources/telemetry/telemetry.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

Explanation parse_explanation(const std::string& text, const Options& options) {
  if (text.empty() || text == "worst") return {options, std::nullopt, 0};
  const std::size_t colon = text.find(':');
  const Function function = function_named(text.substr(0, colon).c_str());
  const auto sequence = parse_number<std::uint64_t>(colon == std::string::npos ? "" : text.substr(colon + 1));
  if (function > Function::kSendRecv || !sequence) {
    throw UsageError("--explain: \"{}\" is not `worst`, or a function and a number such as AllReduce:17", text);
  }
  return {options, is_message(function) ? Function::kSendRecv : function, *sequence};
}

std::optional<Nanos> parse_positive(std::string_view option, const std::string& text) {
  if (text.empty()) return std::nullopt;
  const Nanos duration = parse_duration(option, text);
  if (duration == 0) throw UsageError("{} must be more than 0", option);
  return duration;
}

// The processes after the first only need to know what to measure.
std::shared_ptr<const FabricSources> open_fabric(const ReportArguments& arguments, bool leads) {
  if (arguments.topology.empty() && arguments.telemetry.empty()) return nullptr;
  const auto fabric = std::make_shared<FabricSources>();
  if (leads && !arguments.topology.empty()) fabric->topology = read_topology(arguments.topology);
  if (!arguments.telemetry.empty())
    fabric->telemetry = leads ? open_telemetry(arguments.telemetry) : [](WallTime, WallTime) { return nullptr; };
  return fabric;
}

// All of the good run is used, whatever part of the other is chosen.
Report analyse_baseline(const OpenedJob& good) {
  return analyse(*good.source, {.stretches = good.source->job().detail});
}

void add_baseline(const OpenedJob& good, Report& result) {
  result.baseline = compare_with_baseline(result, analyse_baseline(good));
  const Job& job = good.source->job();
  if (job.id == result.job.id && job.started == result.job.started)
    result.warnings.emplace_back("the baseline is this same job; --baseline-job chooses another");
  for (const std::string& warning : good.warnings) {
    if (!contains(warning, "--job")) result.warnings.push_back("in the baseline, " + warning);
  }
}

// What the processes after the first do. An `observer` is never called there, and only has the segments sent.
void assist(const ReportArguments& arguments, const OpenedJob& opened, const OpenedJob& good, Options options) {
  if (opened.source) {
    choose_members(arguments.selection, opened.source->job(), options);
    SegmentObserver observer;
    if (arguments.format == "html" || !arguments.explain.empty()) observer = [](const Segment&, const Alignment&) {};
    analyse(*opened.source, options, observer);
  }
  if (good.source) analyse_baseline(good);
}

}  // namespace

int report(const ReportArguments& arguments, Transport* transport) {
  const Selection& selection = arguments.selection;
  Options options = parse_options(selection);
  options.price_per_gpu_hour = arguments.price;
  options.hang_timeout = parse_positive("--hang-timeout", arguments.hang_timeout);
  const std::optional<Nanos> last = parse_positive("--last", arguments.last);
  if (last && !(selection.from.empty() && selection.to.empty()))
    throw UsageError("--last cannot be combined with --from or --to");
  const std::vector<Limit> limits(arguments.limits.begin(), arguments.limits.end());
  if (std::ranges::any_of(limits, &Limit::needs_baseline) && arguments.baseline.empty() &&
      arguments.baseline_job.empty())
    throw UsageError("--fail-on step needs --baseline or --baseline-job");
  if (arguments.finding.empty() && (!arguments.bundle.empty() || arguments.format == "markdown"))
    throw UsageError("--bundle and --format markdown go with --finding");
  if (!arguments.finding.empty() && !arguments.explain.empty())
    throw UsageError("--finding cannot be combined with --explain");
  Explanation explanation = parse_explanation(arguments.explain, options);
  const bool explains = !arguments.explain.empty();
  if (explains && arguments.format == "html")
    throw UsageError("--explain is for text and json; the HTML report shows the worst collectives");

  const bool leads = transport == nullptr || transport->me() == 0;
  options.fabric = open_fabric(arguments, leads);
  const OpenedJob opened = open_job(selection.paths, choose_job(selection), last, transport);
  OpenedJob good;
  if (!arguments.baseline.empty() || !arguments.baseline_job.empty())
    good = open_job(arguments.baseline.empty() ? selection.paths : std::vector{arguments.baseline},
                    arguments.baseline_job, std::nullopt, transport);
  if (!leads) {
    assist(arguments, opened, good, options);
    return kDone;
  }
  choose_members(selection, opened.source->job(), options);
  std::optional<html::ReportPage> page;
  if (arguments.format == "html") page.emplace(opened.source->job(), options);
  std::vector<std::string> inputs = selection.paths;
  inputs.insert(inputs.end(), {arguments.baseline, arguments.topology, arguments.telemetry});
  Output output(arguments.output, inputs);
  const SegmentObserver observer = [&](const Segment& segment, const Alignment& alignment) {
    explains ? explanation.observe(segment, alignment) : page->observe(segment, alignment);
  };
  Report result = analyse(*opened.source, options, explains || page ? observer : SegmentObserver());
  append(result.warnings, opened.warnings);
  result.skipped += opened.skipped;

  if (good.source) add_baseline(good, result);

  if (!arguments.finding.empty()) {
    result.findings = {choose_finding(result, arguments.finding)};
    if (!arguments.bundle.empty()) write_evidence(arguments, result, result.findings.front());
  }

  const bool json = arguments.format == "json";
  if (arguments.format == "markdown") {
    write_ticket(output.stream(), result, result.findings.front(), std::filesystem::path(arguments.bundle).filename());
  } else if (page) {
    page->write(output.stream(), result);
  } else if (explains) {
    json ? explanation.write_json(output.stream(), result.job) : explanation.write_text(output.stream(), result.job);
  } else {
    json ? write_json(output.stream(), result) : write_text(output.stream(), result, arguments.all);
  }
  output.commit();

  int status = kDone;
  for (const Limit& limit : limits) {
    const std::string exceeded = limit.check(result);
    if (exceeded.empty()) continue;
    complain(exceeded);
    status = kLimitExceeded;
  }
  if (status == kDone && !limits.empty() && !result.has_evidence())
    throw Error("--fail-on: nothing was measured in the chosen part of the job, so no limit can be said to hold");
  return status;
}

namespace {

int report_as_launched(ReportArguments arguments) {
  const bool chosen = !arguments.format.empty();
  arguments.format = choose_format(arguments.format, arguments.output, true);
  if (!chosen && !arguments.finding.empty() && arguments.format == "text") arguments.format = "markdown";
  const std::unique_ptr<Transport> transport = join_launch();
  if (!transport) return report(arguments);
  try {
    return report(arguments, transport.get());
  } catch (const std::exception& error) {
    // Most errors are every process's, and once is enough.
    if (transport->me() != 0) std::this_thread::sleep_for(std::chrono::seconds(1));
    abandon_launch(*transport, error.what(),
                   dynamic_cast<const UsageError*>(&error) != nullptr ? kWrongUsage : kFailed);
  }
}

Command describe_report(ReportArguments& arguments) {
  const std::vector<Option> options{
      format_option(arguments.format, {"text", "json", "html", "markdown"}),
      {"--finding", &arguments.finding, "Only this finding, by its id or number, as Markdown for a ticket", "ID"},
      {"--bundle", &arguments.bundle, "Also write its evidence here, as a file that `report` reads", "FILE"},
      output_option(arguments.output),
      {"--all", &arguments.all, "Show every finding, rank, communicator and link"},
      {"--last", &arguments.last, "Read only this much of the run's end, such as 10m", "TIME"},
      {"--baseline", &arguments.baseline, "A good run's traces, to explain the change in step time", "PATH"},
      {"--baseline-job", &arguments.baseline_job, "Which job is the good run, there or in PATH", "ID"},
      {"--topology", &arguments.topology, "Slurm's topology.conf, to group slow links by switch", "FILE"},
      {"--telemetry", &arguments.telemetry,
       "The switches' counters, in gnmic's files or at Prometheus's URL, to name a port", "PATH"},
      {"--hang-timeout", &arguments.hang_timeout,
       "An operation that stands still this long hangs (default: from the job's own waits)", "TIME"},
      {"--gpu-hour-price", &arguments.price, "Also give the lost time in money"},
      {"--explain", &arguments.explain, "Show one collective rank by rank: worst, or such as AllReduce:17", "WHICH"},
      {.names = "--fail-on",
       .value = &arguments.limits,
       .help = "Exit with 3 on: any, CAUSE, CAUSE=SIZE, lost=5%, wait=5%, wait=TIME, skew=TIME, step=3%, incomplete",
       .type = "LIMIT",
       .commas = true}};
  return {"report", "Say who made whom wait, and why", selection_options(arguments.selection, options),
          [&] { return report_as_launched(arguments); }};
}
const Registration kReport(30, describe_report);

}  // namespace
}  // namespace nccl_skew::cli
