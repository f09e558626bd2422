#include "outputs/health/health.h"

#include "cli/options/values.h"
#include "cli/output/output.h"
#include "cli/shared/connection.h"
#include "cli/shared/history_options.h"
#include "cli/shared/policy.h"
#include "collect/collect.h"
#include "text/host_list.h"
#include "timesync/faults/faults.h"
#include "timesync/gather/gather.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

struct HealthArguments {
  HistoryArguments jobs;
  std::string job;
  std::optional<wire::Address> collector;
  std::string key_file;
  health::Limits limits;
  std::optional<double> drained;
  std::string policy;
  int pick = 0;
  std::vector<std::string> fail_on;
  std::string hosts;

  std::string format;
  std::string output;
  bool all = false;
};

health::Evidence ask_collector(const wire::Address& address, const std::string& key_file) {
  const wire::Key key = client_key(key_file);
  constexpr std::size_t kMaxAnswerBytes = std::size_t{1} << 30;
  try {
    wire::Client client(address, key, 20 * kSecond);
    client.send(wire::MessageType::kQuestion, health::kEncoding);
    return health::decode(client.receive_answer(kMaxAnswerBytes));
  } catch (const wire::WireError& error) {
    throw Error("cannot ask the collector at {}: {}", address.text(), error.what());
  }
}

// The last minute of the hosts' records. Where there are none, a policy is applied to what a job's trace says.
timesync::Gathered read_time(const HealthArguments& arguments, const timesync::Policy& policy) {
  constexpr std::size_t kBytes = 12 << 10;
  timesync::Gathered gathered;
  for (const std::string& path : arguments.jobs.paths) timesync::gather_from_records(path, kBytes, gathered);
  warn_of(gathered.warnings);
  return policy.given && gathered.readings.empty() && !arguments.jobs.paths.empty()
             ? timesync::gather(arguments.jobs.paths, arguments.job)
             : gathered;
}

health::Evidence read_history(const HealthArguments& arguments, history::Window window, bool watched) {
  history::Store store(arguments.job.empty() ? history_path(arguments.jobs) : "");
  if (arguments.job.empty()) {
    watched ? mention(history::read_traces(store, arguments.jobs.paths)) : bring_up_to_date(store, arguments.jobs);
  } else {
    history::Outcome outcome;
    history::read_job(store, arguments.jobs.paths, arguments.job, outcome);
    mention(outcome);
  }
  health::Evidence evidence = history::weigh(store, window);
  if (evidence.hosts.empty() && !watched)
    throw Error(arguments.jobs.history.empty() ? "no job ran in that time"
                                               : arguments.jobs.history + ": no job ran in that time");
  return evidence;
}

health::LeftOut write_answer(std::ostream& out, const std::string& format, const health::Health& result,
                             bool everything) {
  if (format == "text") health::write_text(out, result, everything);
  if (format == "json") health::write_json(out, result);
  if (format == "prometheus") out << collect::metrics_page(result, system_now());
  if (format == "slurm") return health::write_slurm(out, result);
  if (format == "kubernetes") return health::write_kubernetes(out, result);
  if (format == "scontrol") return health::write_scontrol(out, result);
  return format == "kubectl" ? health::write_kubectl(out, result) : health::LeftOut();
}

// A status stands for the worse ones too.
int hold_to(const std::vector<std::string>& limits, const health::Health& result) {
  if (!limits.empty() && result.hosts.empty()) throw Error("--fail-on: no host has been seen");
  int status = kDone;
  for (const std::string& limit : limits) {
    const auto least = std::ranges::find(health::kStatuses, limit, [](health::Status one) { return name_of(one); });
    std::vector<std::string> names;
    for (const health::HostHealth& host : result.hosts) {
      if (limit == "drain"       ? host.drain
          : limit == "worsening" ? !host.evidence.record.worsening.empty()
                                 : host.status >= *least)
        names.push_back(host.evidence.name);
    }
    if (names.empty()) continue;
    complain("--fail-on {}: {}", limit, compress_hosts(names).substr(0, 500));
    status = kLimitExceeded;
  }
  return status;
}

// A mistyped list must not read as a clean bill.
void check_matches(const health::Health& result, const health::Evidence& evidence) {
  const auto seen = [](const health::HostHealth& host) { return !host.evidence.job.empty() || host.evidence.at; };
  if (std::ranges::any_of(result.hosts, seen)) return;
  const std::vector<std::string> known = to_vector(evidence.hosts, &health::HostEvidence::name);
  throw Error("--hosts: no job was seen on any of these" +
              (known.empty() ? "" : "; the hosts that were seen are " + compress_hosts(known).substr(0, 500)));
}

int run_health(const HealthArguments& arguments) {
  if (arguments.pick > 0 &&
      (arguments.format == "scontrol" || arguments.format == "kubectl" || arguments.format == "prometheus"))
    throw UsageError("--pick goes with the formats text, json, slurm and kubernetes");
  if (arguments.jobs.empty() == !arguments.collector)
    throw UsageError("health needs either traces or --collector HOST:PORT");
  const history::Window window = parse_window(arguments.jobs);
  if ((!arguments.job.empty() || window != history::Window()) && arguments.collector)
    throw UsageError("--job and times are for traces: a collector answers for all its jobs");
  if (!arguments.policy.empty() && arguments.collector)
    throw UsageError("a collector applies its own policy; give --policy to `collect`");
  const timesync::Policy policy = timesync::read_policy(arguments.policy);
  if (!arguments.job.empty() && arguments.jobs.paths.empty()) throw UsageError("--job needs the PATH of its traces");
  health::Limits limits = arguments.limits;
  limits.drained = arguments.drained.value_or(limits.drained);
  const std::vector<std::string> hosts = parse_hosts(arguments.hosts);
  const std::string format = choose_format(arguments.format, arguments.output, false);
  std::vector<std::string> inputs = arguments.jobs.paths;
  inputs.insert(inputs.end(),
                {arguments.jobs.history, arguments.policy, arguments.key_file, environment("NCCL_SKEW_KEY_FILE")});
  Output output(arguments.output, inputs);
  timesync::Gathered time = read_time(arguments, policy);
  const timesync::Attestor attestor = attest(time, policy);
  health::Evidence evidence = arguments.collector ? ask_collector(*arguments.collector, arguments.key_file)
                                                  : read_history(arguments, window, !time.readings.empty());
  WallTime newest;
  for (const auto& [host, last] : attestor.last_readings()) newest = std::max(newest, last);
  add_time_faults(attestor, newest, evidence);
  std::erase_if(time.findings, [&](const timesync::TimeFinding& finding) {
    return !finding.open || (!hosts.empty() && !contains(hosts, finding.host));
  });
  if (evidence.hosts.empty()) complain("warning: the collector has seen no job");
  health::Health result = health::judge(evidence, limits, hosts);
  if (!hosts.empty()) check_matches(result, evidence);
  if (arguments.pick > 0) health::pick(result, static_cast<std::size_t>(arguments.pick));
  const health::LeftOut left_out = write_answer(output.stream(), format, result, arguments.all);
  output.commit();
  for (const std::string& name : left_out) {
    complain("warning: \"{}\" is left out, since {}", name,
             is_plain_name(name) ? "the files name no host, and this name is made up"
                                 : "it is no plain host name; see NCCL_SKEW_HOST");
  }
  if (format != "text") warn_of(result.warnings);
  return std::max(hold_to(arguments.fail_on, result), policy.given ? hold_to_policy(attestor, time.findings) : kDone);
}

Command describe_health(HealthArguments& arguments) {
  return {
      "health", "Weigh every job, and list the hosts to avoid or drain",
      history_options(
          arguments.jobs, true,
          {{"--job", &arguments.job, "Judge by this job alone", "ID"},
           {"--collector", parsed(arguments.collector, parse_address), "Ask a running collector instead", "HOST:PORT"},
           key_option(arguments.key_file),
           {"--clock", parsed(arguments.limits.clock, parse_duration),
            "The limit on a clock's error, such as 500ns (default: 10us)", "TIME"},
           {"--policy", &arguments.policy, "Exclude hosts whose time breaks this, and exit with 3", "FILE"},
           {"--jitter", parsed(arguments.limits.jitter, parse_duration),
            "The limit on a link's 99th percentile (default: 100us)", "TIME"},
           {"--hosts", &arguments.hosts, "Answer for exactly these, such as node[01-64]", "LIST"},
           format_option(arguments.format,
                         {"text", "json", "slurm", "kubernetes", "scontrol", "kubectl", "prometheus"}),
           {"--pick", &arguments.pick, "Answer with only the best so many hosts, as for sbatch --nodelist", "N"},
           {"--most-drained", parsed(arguments.drained, parse_share),
            "More hosts than this with one kind of fault share a cause (default: 10%)", "SHARE"},
           {.names = "--fail-on",
            .value = &arguments.fail_on,
            .help = "Exit with 3 if a host is so, or worse",
            .choices = {"drain", "excluded", "outside", "probation", "unknown", "worsening"},
            .commas = true},
           output_option(arguments.output),
           {"--all", &arguments.all, "Show every host and link"}}),
      [&] { return run_health(arguments); },
      "It only prints, as for: sbatch --exclude=\"$(nccl-skew health DIR --format slurm)\" job.sh"};
}
const Registration kHealth(70, describe_health);

}  // namespace
}  // namespace nccl_skew::cli
