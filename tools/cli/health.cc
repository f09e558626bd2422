#include "outputs/health/health.h"

#include <fmt/core.h>

#include "analysis/analysis.h"
#include "cli/options/values.h"
#include "cli/output/output.h"
#include "collect/collect.h"
#include "nccl_skew/wire/keys.h"
#include "sources/sources.h"
#include "text/host_list.h"
#include "util/error.h"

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
  std::string format;
  std::string output;
  bool all = false;
};

health::Evidence ask_collector(const wire::Address& address, const std::string& key_file) {
  const std::optional<wire::Key> given = wire::given_key(key_file);
  const wire::Key key = given ? *given : wire::derive_key(wire::PrivateSecret().read());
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
  Report report = analyse(*opened.source, {.clock_tolerance = limits.clock, .stretches = opened.source->job().detail});
  for (const std::string& warning : report.warnings) complain("warning: " + warning);
  report.skipped += opened.skipped;
  mention(report.skipped);
  health::Evidence evidence;
  evidence.update(health::gather(report, report.job.id));
  return evidence;
}

std::vector<std::string> parse_hosts(const std::string& list) {
  try {
    std::vector<std::string> hosts = expand_hosts(list);
    if (!std::ranges::all_of(hosts, is_plain_name)) throw Error("it is not hosts' names, such as node[01-04,07]");
    return hosts;
  } catch (const Error& error) {
    throw UsageError(fmt::format("--hosts \"{}\": {}", list.substr(0, 300), error.what()));
  }
}

// A mistyped list must not read as a clean bill.
void check_matches(const health::Health& result, const health::Evidence& evidence) {
  const auto seen = [](const health::HostHealth& host) { return !host.evidence.job.empty(); };
  if (std::ranges::any_of(result.hosts, seen)) return;
  std::vector<std::string> known;
  for (const health::HostEvidence& host : evidence.hosts) known.push_back(host.name);
  throw Error("--hosts: no job was seen on any of these" +
              (known.empty() ? "" : "; the hosts that were seen are " + compress_hosts(known).substr(0, 500)));
}

int run_health(const HealthArguments& arguments) {
  if (arguments.paths.empty() == arguments.collector.empty())
    throw UsageError("health needs either traces or --collector HOST:PORT");
  if (!arguments.job.empty() && !arguments.collector.empty())
    throw UsageError("--job is for traces: a collector answers for all its jobs");
  const health::Limits limits{parse_duration("--clock", arguments.clock), parse_duration("--jitter", arguments.jitter)};
  const std::vector<std::string> hosts = parse_hosts(arguments.hosts);
  std::optional<wire::Address> collector;
  try {
    if (!arguments.collector.empty()) collector = wire::Address::parse(arguments.collector);
  } catch (const std::runtime_error& error) {
    throw UsageError(error.what());
  }

  const std::string format = choose_format(arguments.format, arguments.output, false);
  std::vector<std::string> inputs = arguments.paths;
  inputs.insert(inputs.end(), {arguments.key_file, environment("NCCL_SKEW_KEY_FILE")});
  Output output(arguments.output, inputs);
  const health::Evidence evidence =
      collector ? ask_collector(*collector, arguments.key_file) : read_traces(arguments, limits);
  if (evidence.hosts.empty()) complain("warning: the collector has seen no job in the last 24 hours");
  const health::Health result = health::judge(evidence, limits, hosts);
  if (!hosts.empty()) check_matches(result, evidence);
  std::vector<std::string> left_out;
  if (format == "text") health::write_text(output.stream(), result, arguments.all);
  if (format == "json") health::write_json(output.stream(), result);
  if (format == "slurm") left_out = health::write_slurm(output.stream(), result);
  if (format == "kubernetes") left_out = health::write_kubernetes(output.stream(), result);
  output.commit();
  for (const std::string& name : left_out) {
    complain(fmt::format("warning: \"{}\" is left out, since {}", name,
                         is_plain_name(name) ? "the files name no host, and this name is made up"
                                             : "it is no plain host name; see NCCL_SKEW_HOST"));
  }
  return kDone;
}

Command describe_health() {
  const auto arguments = std::make_shared<HealthArguments>();
  return {"health",
          "Score hosts' clocks and links' jitter, and list the hosts to avoid",
          {{"PATH", &arguments->paths, "Traces or folders"},
           {"--job", &arguments->job, "Which job, of several (default: the newest)", "ID"},
           {"--collector", &arguments->collector, "Ask a running collector instead", "HOST:PORT"},
           {"--key-file", &arguments->key_file,
            "Its key (default: NCCL_SKEW_KEY_FILE, NCCL_SKEW_KEY, or the private one)", "FILE"},
           {"--clock", &arguments->clock, "The limit on a clock's error, such as 500ns (default: 10us)", "TIME"},
           {"--jitter", &arguments->jitter, "The limit on a link's 99th percentile (default: 100us)", "TIME"},
           {"--hosts", &arguments->hosts, "Answer for exactly these, such as node[01-64]", "LIST"},
           {.names = "--format", .value = &arguments->format, .choices = {"text", "json", "slurm", "kubernetes"}},
           {"-o,--output", &arguments->output, "Write here instead of to standard output", "FILE"},
           {"--all", &arguments->all, "Show every host and link"}},
          [arguments] { return run_health(*arguments); },
          "It only prints, as for: sbatch --exclude=\"$(nccl-skew health DIR --format slurm)\" job.sh"};
}
const Registration kHealth(70, describe_health);

}  // namespace
}  // namespace nccl_skew::cli
