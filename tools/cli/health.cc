#include <fmt/core.h>

#include "analysis.h"
#include "cli/output.h"
#include "cli/values.h"
#include "collect/collector.h"
#include "health/host_list.h"
#include "health/print.h"
#include "model/error.h"
#include "read/open.h"

namespace nccl_skew::cli {
namespace {

struct HealthArguments {
  std::vector<std::string> paths;
  std::string job;
  std::string collector;
  std::string key_file;
  std::string clock = "10us";
  std::string jitter = "100us";
  std::string hosts;
  std::string format = "text";
  std::string output;
  bool all = false;
};

health::Evidence ask_collector(const wire::Address& address, const wire::Key& key) {
  constexpr std::size_t kMaxAnswerBytes = std::size_t{1} << 30;
  try {
    wire::Client client(address, key, 20 * kSecond);
    client.send(wire::MessageType::kQuestion, collect::kHealthQuestion);
    std::string answer;
    for (std::string part; !(part = client.receive(wire::MessageType::kAnswer)).empty(); answer += part) {
      if (answer.size() > kMaxAnswerBytes) throw wire::WireError("its answer is beyond the limit of 1 GiB");
    }
    return health::decode(answer);
  } catch (const wire::WireError& error) {
    throw Error(fmt::format("cannot ask the collector at {}: {}", address.text(), error.what()));
  }
}

health::Evidence read_traces(const HealthArguments& arguments, const health::Limits& limits) {
  const OpenedJob opened = open_job(arguments.paths, arguments.job);
  for (const std::string& warning : opened.warnings) complain("warning: " + warning);
  const Report report = analyse(*opened.source, {.clock_tolerance = limits.clock});
  health::Evidence evidence;
  evidence.update(health::gather(report, report.job.id));
  return evidence;
}

int run_health(const HealthArguments& arguments) {
  if (arguments.paths.empty() == arguments.collector.empty())
    throw UsageError("health needs either traces or --collector HOST:PORT");
  if (!arguments.job.empty() && !arguments.collector.empty())
    throw UsageError("--job is for traces: a collector answers for all its jobs");
  const health::Limits limits{parse_duration("--clock", arguments.clock), parse_duration("--jitter", arguments.jitter)};
  std::vector<std::string> hosts;
  std::optional<wire::Address> collector;
  try {
    hosts = health::expand_hosts(arguments.hosts);
    if (!arguments.collector.empty()) collector = wire::Address::parse(arguments.collector);
  } catch (const std::runtime_error& error) {
    throw UsageError(error.what());
  }

  Output output(arguments.output, arguments.paths);
  const health::Evidence evidence =
      collector ? ask_collector(*collector, wire::load_key(arguments.key_file)) : read_traces(arguments, limits);
  if (evidence.hosts.empty())
    complain("warning: the collector has seen no job since it started, or in the last 24 hours");
  const health::Health result = health::judge(evidence, limits, hosts);
  std::vector<std::string> left_out;
  if (arguments.format == "text") health::write_text(output.stream(), result, arguments.all);
  if (arguments.format == "json") health::write_json(output.stream(), result);
  if (arguments.format == "slurm") left_out = health::write_slurm(output.stream(), result);
  if (arguments.format == "kubernetes") left_out = health::write_kubernetes(output.stream(), result);
  output.commit();
  for (const std::string& name : left_out)
    complain(fmt::format("warning: \"{}\" is left out, since it is no plain host name; see NCCL_SKEW_HOST", name));
  return kDone;
}

Command describe() {
  const auto arguments = std::make_shared<HealthArguments>();
  return {"health",
          "Score hosts' clocks and links' jitter, and list the hosts to avoid",
          {{"PATH", &arguments->paths, "Traces or folders"},
           {"--job", &arguments->job, "Which job, of several (default: the newest)", "ID"},
           {"--collector", &arguments->collector, "Ask a running collector instead", "HOST:PORT"},
           {"--key-file", &arguments->key_file, "Its key (default: NCCL_SKEW_KEY_FILE, or NCCL_SKEW_KEY)", "FILE"},
           {"--clock", &arguments->clock, "The limit on a clock's error, such as 500ns (default: 10us)", "TIME"},
           {"--jitter", &arguments->jitter, "The limit on a link's 99th percentile (default: 100us)", "TIME"},
           {"--hosts", &arguments->hosts, "Answer for exactly these, such as node[01-64]", "LIST"},
           {.names = "--format", .value = &arguments->format, .choices = {"text", "json", "slurm", "kubernetes"}},
           {"-o,--output", &arguments->output, "Write here instead of to standard output", "FILE"},
           {"--all", &arguments->all, "Show every host and link"}},
          [arguments] { return run_health(*arguments); },
          "It only prints, as for: sbatch --exclude=\"$(nccl-skew health DIR --format slurm)\" job.sh"};
}
const Registration kHealth(70, describe);

}  // namespace
}  // namespace nccl_skew::cli
