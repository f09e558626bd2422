#include "collect/collect.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "cli/options/command.h"
#include "cli/options/values.h"
#include "cli/shared/connection.h"
#include "cli/shared/signals.h"
#include "parallel/threads.h"
#include "sources/slurm/slurm.h"
#include "text/log.h"

namespace nccl_skew::cli {
namespace {

struct CollectArguments {
  collect::CollectorSettings settings{.directory = "nccl-skew-traces", .server = {{"127.0.0.1", 7420}}};
  std::string key_file;
  std::vector<std::string> peers;
  int threads = 0;
  std::optional<wire::Address> metrics;
  std::string metrics_token_file;
  std::optional<double> keep_gb;
  std::optional<Nanos> keep_time_for;
  std::string policy;
  std::string topology;
  Nanos hang_timeout = 60 * kSecond;
  Nanos interval = 30 * kSecond;
  bool plain = false;
};

auto at_least(Nanos least) {
  return [least](std::string_view option, std::string_view text) {
    const Nanos value = parse_duration(option, text);
    if (value < least) throw UsageError("{}: {} is less than {}s", option, text, least / kSecond);
    return value;
  };
}

collect::CollectorSettings complete_settings(const CollectArguments& arguments) {
  collect::CollectorSettings settings = arguments.settings;
  for (const std::string& peer : arguments.peers) settings.peers.push_back(parse_address("--peers", peer));
  if (arguments.metrics) settings.metrics = {*arguments.metrics, arguments.metrics_token_file};
  if (!settings.metrics && !arguments.metrics_token_file.empty())
    throw UsageError("--metrics-token-file needs --metrics");
  constexpr std::size_t kMostPeers = 256;
  if (settings.peers.size() > kMostPeers) throw UsageError("--peers: at most 256 collectors can share jobs");
  if (arguments.threads > 0) set_thread_count(static_cast<std::size_t>(arguments.threads));
  settings.monitor.live.threads = thread_count();
  settings.monitor.live.options.hang_timeout = arguments.hang_timeout;
  if (arguments.keep_gb == 0) throw UsageError("--keep-gb: 0 would keep nothing");
  if (arguments.keep_gb) settings.retention.bytes = static_cast<std::uint64_t>(*arguments.keep_gb * 1e9);
  settings.time_kept = arguments.keep_time_for.value_or(settings.time_kept);
  if (!arguments.topology.empty()) settings.topology = read_topology(arguments.topology);
  settings.policy = timesync::read_policy(arguments.policy);
  return settings;
}

void show_screen(collect::Collector& collector, const std::string& heading, const sigset_t& signals) {
  constexpr std::size_t kEventsKept = 200;
  std::deque<collect::Event> events;
  std::cout << "\x1b[2J";
  while (!interrupted(signals)) {
    collect::Screen screen;
    if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
      screen = {size.ws_row, size.ws_col};
    std::cout << collect::draw(screen, heading, collector.overview(), collector.counts(), events) << std::flush;
    for (collect::Event& event : collector.events(500 * kMillisecond)) events.push_back(std::move(event));
    while (events.size() > kEventsKept) events.pop_front();
  }
}

void show_lines(collect::Collector& collector, const std::string& heading, Nanos interval, const sigset_t& signals) {
  const auto print = [](const collect::Event& event) { log_event(collect::event_line(event)); };
  print({system_now(), heading});
  for (RawTime last = raw_now(); !interrupted(signals);) {
    for (const collect::Event& event : collector.events(200 * kMillisecond)) print(event);
    if (raw_now() - last < interval) continue;
    last = raw_now();
    for (const std::string& line : collect::status_lines(collector.overview())) print({system_now(), line});
  }
}

int run_collector(const CollectArguments& arguments) {
  collect::CollectorSettings settings = complete_settings(arguments);
  const std::optional<wire::Key> given = wire::given_key(arguments.key_file);
  settings.server.key = given ? *given : wire::derive_key(wire::PrivateSecret().read_or_make());
  const sigset_t signals = block_signals();
  collect::Collector collector(settings);
  std::string heading = "listening on " + collector.address().text() +
                        (given ? " with a key" : " with the key in " + wire::PrivateSecret().path());
  if (const collect::MetricsSettings* metrics = collector.metrics()) {
    heading += ", metrics at http://" + metrics->address.text() + "/metrics";
    if (!metrics->token_file.empty()) heading += " with the token in " + metrics->token_file;
  }
  heading += ", storing in " + settings.directory;
  if (arguments.plain || isatty(STDOUT_FILENO) == 0 || environment("TERM") == "dumb") {
    show_lines(collector, heading, arguments.interval, signals);
  } else {
    show_screen(collector, heading, signals);
  }
  return kDone;
}

Command describe_collect(CollectArguments& arguments) {
  collect::CollectorSettings& settings = arguments.settings;
  return {
      "collect",
      "Receive jobs' traces over the network, and name stalls while they run",
      {{"--listen", parsed(settings.server.address, parse_address), "Where jobs connect (default: 127.0.0.1:7420)",
        "HOST:PORT"},
       {"--dir", &settings.directory, "Where traces go (default: ./nccl-skew-traces)", "DIR"},
       {"--key-file", &arguments.key_file,
        "The shared key (default: NCCL_SKEW_KEY_FILE, NCCL_SKEW_KEY, or a private one)", "FILE"},
       {.names = "--peers",
        .value = &arguments.peers,
        .help = "All the collectors that a job may be spread over; one of them then analyses all of it",
        .type = "HOST:PORT,...",
        .commas = true},
       threads_option(arguments.threads, "For live analysis"),
       {"--metrics", parsed(arguments.metrics, parse_address), "Serve Prometheus metrics here", "HOST:PORT"},
       {"--metrics-token-file", &arguments.metrics_token_file,
        "The bearer token for them (default beyond loopback: a private one)", "FILE"},
       {"--keep-gb", &arguments.keep_gb, "Remove the oldest traces beyond this size (default: 100)", "GB"},
       {"--keep-for", parsed(settings.retention.age, at_least(kSecond)),
        "Also remove traces older than this, such as 168h", "TIME"},
       {"--on-finding", &settings.on_finding,
        "Run this for each job's finding that begins, with its JSON on standard input", "COMMAND"},
       {"--telemetry", &settings.telemetry,
        "The switches' counters, in gnmic's files or at Prometheus's URL, to name ports and rebind flows", "PATH"},
       {"--topology", &arguments.topology, "Slurm's topology.conf, for what LLDP does not show", "FILE"},
       {"--policy", &arguments.policy, "Hold the time of watched hosts to this", "FILE"},
       {"--keep-time-for", parsed(arguments.keep_time_for, parse_duration),
        "Keep their records at least this long (default: 30d)", "TIME"},
       {"--window", parsed(settings.monitor.live.window, at_least(4 * kSecond)),
        "Live analysis looks back at most this far (default: 60s)", "TIME"},
       {"--hang-timeout", parsed(arguments.hang_timeout, at_least(kSecond)),
        "A collective that lasts this long hangs (default: 60s)", "TIME"},
       {"--clock-tolerance", parsed(settings.monitor.live.options.clock_tolerance, parse_duration),
        "A clock within this is never a finding (default: 10us)", "TIME"},
       {"--plain", &arguments.plain, "Print lines, also on a terminal"},
       {"--interval", parsed(arguments.interval, at_least(kSecond)), "Between status lines (default: 30s)", "TIME"}},
      [&] { return run_collector(arguments); },
      "A job sends to it with NCCL_SKEW_COLLECTOR=HOST:PORT. It runs until Ctrl-C or SIGTERM."};
}
const Registration kCollect(50, describe_collect);

}  // namespace
}  // namespace nccl_skew::cli
