// `jobs` and `repair`.
#include <filesystem>

#include "cli/options/values.h"
#include "cli/output/output.h"
#include "cli/shared/history_options.h"
#include "outputs/cluster/cluster.h"
#include "report.h"
#include "text/format.h"
#include "text/host_list.h"
#include "util/error.h"

namespace nccl_skew::cli {

namespace {

namespace fs = std::filesystem;

struct JobsArguments {
  HistoryArguments jobs;
  std::string format;
  std::string output;
  bool all = false;
};

std::string url_of(const std::string& name) {
  std::string url;
  for (const unsigned char c : name)
    url +=
        std::isalnum(c) != 0 || c == '-' || c == '.' ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  return url;
}

// In a folder beside the cluster's page. One that is there already stays, and outlives its traces.
std::map<std::int64_t, std::string> write_job_pages(history::Store& store, const std::vector<history::JobRecord>& jobs,
                                                    const JobsArguments& arguments) {
  constexpr std::size_t kMostPages = 50;
  std::map<std::int64_t, std::string> urls;
  if (arguments.output.empty() || arguments.output == "-") return urls;
  const fs::path folder = fs::path(arguments.output).replace_extension().concat("-jobs");
  for (std::size_t place = 0; const history::JobRecord* job : cluster::by_cost(jobs)) {
    std::uint64_t key = hash_of(job->started.ns, job->ended.ns, job->ranks, job->collectives);
    for (const char c : job->id) key = hash_of(key, c);
    const std::string name = fmt::format("{:016x}.html", key);
    ReportArguments page{.format = "html", .output = folder / name};
    if (!fs::exists(page.output) && (arguments.all || place++ < kMostPages))
      page.selection.paths = store.files_of(job->number);
    std::erase_if(page.selection.paths, [](const std::string& path) { return !fs::exists(path); });
    try {
      if (!page.selection.paths.empty()) {
        fs::create_directories(folder);
        report(page);
      }
    } catch (const Error& error) {
      complain("warning: job {} has no page: {}", job->id, error.what());
    }
    if (fs::exists(page.output)) urls[job->number] = url_of(folder.filename()) + "/" + name;
  }
  return urls;
}

int list_jobs(const JobsArguments& arguments) {
  if (arguments.jobs.empty()) throw UsageError("jobs needs the PATH of traces, or --history FILE");
  const history::Window window = parse_window(arguments.jobs);
  const std::string format = choose_format(arguments.format, arguments.output, true);
  std::vector<std::string> inputs = arguments.jobs.paths;
  inputs.push_back(arguments.jobs.history);
  Output output(arguments.output, inputs);
  history::Store store(history_path(arguments.jobs));
  bring_up_to_date(store, arguments.jobs);
  const std::vector<history::JobRecord> jobs = store.jobs(window, format == "html");
  if (format == "text") cluster::write_text(output.stream(), jobs, arguments.all);
  if (format == "json") cluster::write_json(output.stream(), jobs);
  if (format == "html")
    cluster::write_page(output.stream(), jobs, health::judge(history::weigh(store, window), {}),
                        write_job_pages(store, jobs, arguments));
  output.commit();
  return kDone;
}

Command describe_jobs(JobsArguments& arguments) {
  return {"jobs", "List jobs by the GPU-hours that they lost",
          history_options(
              arguments.jobs, true,
              {format_option(arguments.format, {"text", "json", "html"}),
               {"-o,--output", &arguments.output, "Write here; the page's links lead to a folder beside it", "FILE"},
               {"--all", &arguments.all, "Show every job, and make every job's page"}}),
          [&] { return list_jobs(arguments); }};
}
const Registration kJobs(65, describe_jobs);

struct RepairArguments {
  HistoryArguments jobs;
  std::string hosts;
  std::string note;
  std::optional<WallTime> at;
  std::string format = "scontrol";
};

int record_repair(const RepairArguments& arguments) {
  constexpr std::size_t kLongestNote = 1000;
  const std::vector<std::string> hosts = parse_hosts(arguments.hosts);
  if (hosts.empty()) throw UsageError("--hosts names no host");
  if (arguments.note.size() > kLongestNote) throw UsageError("--note is longer than the limit of 1,000 bytes");
  const std::string path = history_path(arguments.jobs);
  if (path.empty()) throw UsageError("repair needs the one folder of traces, or --history FILE");
  history::Store store(path);
  bring_up_to_date(store, arguments.jobs);
  const std::map<std::string, WallTime> starts = store.last_starts();
  const std::vector<std::string> names = keys_of(starts);
  const HostNames known(names);
  for (const std::string& host : hosts) {
    if (!starts.contains(known.spelling_of(host)))
      throw Error("--hosts: no job was seen on {}; the hosts that were seen are {}", host,
                  compress_hosts(names).substr(0, 500));
  }
  for (const std::string& host : hosts) {
    // It comes after every job that is known, whatever that job's clock said.
    const std::string name = known.spelling_of(host);
    store.add_repair(name, {arguments.at.value_or(std::max(system_now(), starts.at(name) + 1)), arguments.note});
  }
  complain("{} on probation for {} clean jobs. To return it to service:", compress_hosts(hosts),
           threshold::kProbationJobs);
  Output output("");
  (arguments.format == "kubectl" ? health::write_kubectl_resume : health::write_scontrol_resume)(output.stream(),
                                                                                                 hosts);
  output.commit();
  return kDone;
}

Command describe_repair(RepairArguments& arguments) {
  return {"repair", "Record that hosts were mended, which puts them on probation",
          history_options(arguments.jobs, false,
                          {{.names = "--hosts",
                            .value = &arguments.hosts,
                            .help = "Such as node[03,17]",
                            .type = "LIST",
                            .required = true},
                           {"--note", &arguments.note, "What was done", "TEXT"},
                           {"--at", parsed(arguments.at, parse_time), "When, in UTC (default: now)", "TIME"},
                           format_option(arguments.format, {"scontrol", "kubectl"})}),
          [&] { return record_repair(arguments); }};
}
const Registration kRepair(75, describe_repair);

}  // namespace

}  // namespace nccl_skew::cli
