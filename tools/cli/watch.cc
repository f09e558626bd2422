// `watch` and `audit`.
#include <unistd.h>

#include <utility>

#include "cli/options/command.h"
#include "cli/options/values.h"
#include "cli/output/output.h"
#include "cli/shared/connection.h"
#include "cli/shared/signals.h"
#include "text/format.h"
#include "text/host_list.h"
#include "text/log.h"
#include "timesync/audit/audit.h"
#include "timesync/host/host.h"
#include "timesync/uplink/uplink.h"
#include "util/error.h"

namespace nccl_skew::cli {

namespace {

struct WatchArguments {
  std::string directory = "/var/lib/nccl-skew";
  std::string policy;
  std::optional<wire::Address> collector;
  std::string key_file;
  Nanos keep_for = kSecond * 3600 * 24 * 30;
  std::optional<Nanos> duration;
  bool rotate = false;
};

std::string own_host_name() {
  return environment("NCCL_SKEW_HOST").empty() ? host_name() : environment("NCCL_SKEW_HOST");
}

int watch_host(const WatchArguments& arguments) {
  const Nanos duration = arguments.duration.value_or(kMaxTime);
  const timesync::Policy policy = timesync::read_policy(arguments.policy);
  const timesync::HostRecord record(arguments.directory, own_host_name());
  timesync::RecordWriter writer(record, arguments.keep_for);
  if (arguments.rotate) writer.rotate_key();
  const auto say = [](const std::string& line) { log_event(format_utc(system_now()) + " " + line); };
  say(fmt::format("host {}: its key is {}", record.host(), writer.public_key()));
  if (!record.keyring().knows(writer.public_key()))
    complain("warning: that key is not enrolled; add it to " + record.keys_path());
  if (arguments.rotate) return kDone;

  const sigset_t signals = block_signals();
  const std::string path = environment("NCCL_SKEW_TIME_FILE");
  timesync::TimePage page(path.empty() ? NCCL_SKEW_TIME_FILE : path);
  std::optional<timesync::Uplink> uplink;
  if (arguments.collector) uplink.emplace(record, *arguments.collector, client_key(arguments.key_file));
  timesync::HostReader reader(policy);
  timesync::Attestor attestor(policy);
  timesync::Announcer announcer;
  bool failing = false;
  const RawTime start = raw_now();
  do {
    const timesync::Reading reading = reader.read();
    page.publish(reader.bound());
    const bool news = attestor.observe(record.host(), reading);
    if (news) std::ranges::for_each(announcer.news(attestor, record.host()), say);
    // A full disk must not take the time away from jobs.
    try {
      const timesync::Place before = writer.next();
      writer.add(reading, news);
      failing = failing && writer.next() == before;
    } catch (const Error& error) {
      if (!std::exchange(failing, true)) complain("warning: {}; readings are lost until that is mended", error.what());
    }
    if (uplink) uplink->written_up_to(writer.next());
  } while (raw_now() - start < duration && !interrupted(signals, kSecond - (raw_now() - start) % kSecond));
  writer.close();
  if (uplink) uplink->written_up_to(writer.next());
  return kDone;
}

Command describe_watch(WatchArguments& arguments) {
  return {"watch",
          "Attest this host's time each second, keep a signed record, and give jobs its bound",
          {{"--dir", &arguments.directory, "Where the record goes (default: /var/lib/nccl-skew)", "DIR"},
           {"--policy", &arguments.policy, "Where the time may come from, in TOML", "FILE"},
           {"--collector", parsed(arguments.collector, parse_address), "Send a copy of the record here", "HOST:PORT"},
           key_option(arguments.key_file),
           {"--keep-for", parsed(arguments.keep_for, parse_duration), "Remove older parts of the record (default: 30d)",
            "TIME"},
           {"--duration", parsed(arguments.duration, parse_duration), "Stop after this long", "TIME"},
           {"--rotate-key", &arguments.rotate, "Only replace this host's signing key; its watcher must be stopped"}},
          [&] { return watch_host(arguments); },
          "It never sets or steers a clock. It runs until Ctrl-C or SIGTERM."};
}
const Registration kWatch(61, describe_watch);

struct AuditArguments {
  std::string directory;
  timesync::AuditSettings settings{.limit = 100 * kMicrosecond};
  std::string keys;
  std::string policy;
  std::string format;
  std::string output;
};

int audit_records(const AuditArguments& arguments) {
  timesync::AuditSettings settings = arguments.settings;
  if (settings.to && settings.from > settings.to) throw UsageError("--from is after --to");
  settings.policy = timesync::read_policy(arguments.policy);
  settings.policy.max_offset = settings.policy.max_offset.value_or(settings.limit);
  const std::string format = choose_format(arguments.format, arguments.output, false);
  for (const std::string& folder : {arguments.directory, arguments.keys}) {
    if (!folder.empty() && access(folder.c_str(), R_OK) != 0) throw Error(folder + ": " + error_text(errno));
  }
  const auto records = timesync::HostRecord::all_in(arguments.directory, arguments.keys);
  if (records.empty())
    throw Error(arguments.directory + ": there is no record in its time/; give the --dir of `watch` or `collect`");
  std::vector<std::string> inputs{arguments.policy};
  for (const timesync::HostRecord& record : records) {
    append(inputs, record.files());
    inputs.push_back(record.keys_path());
  }
  Output output(arguments.output, inputs);
  timesync::Audit audit = timesync::audit(records, settings);
  if (audit.verified() &&
      std::ranges::none_of(audit.hosts, [](const timesync::HostAudit& host) { return host.first.ns != 0; }))
    throw Error("the records have no reading in that time");
  if (arguments.keys.empty())
    audit.warnings.emplace_back(
        "The keys are from the same folder, so whoever could write it could have replaced both. Give your own copy "
        "with --keys.");
  format == "json" ? write_json(output.stream(), audit) : write_text(output.stream(), audit);
  output.commit();
  for (const timesync::HostAudit& host : audit.hosts) {
    if (!host.faults.empty()) complain(host.host + ": " + host.faults.front());
  }
  return audit.verified() ? kDone : kLimitExceeded;
}

Command describe_audit(AuditArguments& arguments) {
  return {
      "audit",
      "Verify hosts' signed records, and report how their time kept within a limit",
      {{.names = "DIR", .value = &arguments.directory, .help = "The --dir of `watch` or `collect`", .required = true},
       {"--limit", parsed(arguments.settings.limit, parse_duration), "On each clock's error (default: 100us)", "TIME"},
       {"--keys", &arguments.keys, "Your own copy of the hosts' public keys (default: DIR/time-keys)", "DIR"},
       {"--policy", &arguments.policy, "Time from a source that this forbids is not within the limit", "FILE"},
       {"--from", parsed(arguments.settings.from, parse_time), "The period's start, in UTC", "TIME"},
       {"--to", parsed(arguments.settings.to, parse_time), "Its end", "TIME"},
       format_option(arguments.format, {"text", "json"}),
       output_option(arguments.output)},
      [&] { return audit_records(arguments); },
      "It exits with 3 if a record is altered, missing or reordered."};
}
const Registration kAudit(62, describe_audit);

}  // namespace

}  // namespace nccl_skew::cli
