#include "sources.h"

#include <utility>

#include "read_captures.h"
#include "sources/flight_recorder/flight_recorder.h"
#include "sources/trace/trace.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

std::string list_jobs(const std::vector<RecordedJob>& jobs) {
  return list_some(jobs, 10, ", ", " and {} older", [](const RecordedJob& one) {
    return fmt::format("{} ({}, {})", one.job.id, format_count(one.job.ranks.size(), "rank"),
                       format_utc(one.job.started));
  });
}

OpenedJob open_recorded(std::vector<RecordedJob> jobs, TraceIndex traces, const std::string& id,
                        std::optional<Nanos> last, std::vector<std::string> warnings) {
  std::ranges::sort(warnings);
  warnings.erase(std::unique(warnings.begin(), warnings.end()), warnings.end());
  Skipped skipped;
  skipped[Skip::kFiles] = warnings.size();
  const auto find = [&](auto matches) { return std::find_if(jobs.begin(), jobs.end(), matches); };
  // A process that made only a communicator of its own is no job to report on.
  auto chosen = find([&](const RecordedJob& job) {
    return id.empty() ? job.job.communicators.front().members.size() > 1 || job.job.communicators.size() > 1
                      : job.job.id == id;
  });
  if (chosen == jobs.end())
    chosen =
        find([&](const RecordedJob& job) { return id.empty() || job.label == id || job.label.starts_with(id + "."); });
  if (chosen == jobs.end()) throw Error(fmt::format("there is no job {}; these traces hold {}", id, list_jobs(jobs)));
  RecordedJob recorded = std::move(*chosen);
  jobs.erase(chosen);
  if (!jobs.empty() && id.empty())
    warnings.push_back("this is the newest job; --job chooses one of the others: " + list_jobs(jobs));
  return {open_trace_source(std::move(recorded), std::move(traces), last), std::move(warnings), skipped};
}

}  // namespace

OpenedJob open_job(const std::vector<std::string>& paths, const std::string& job_id, std::optional<Nanos> last,
                   Transport* transport) {
  if (transport != nullptr) {
    std::vector<std::string> problems;
    TraceIndex traces = index_together(*transport, paths, problems);
    if (std::vector<RecordedJob> jobs = catalog_jobs(std::exchange(traces.identities, {})); !jobs.empty())
      return open_recorded(std::move(jobs), std::move(traces), job_id, last, std::move(problems));
    if (transport->me() != 0) return {};
  }
  Inputs inputs = find_inputs(paths);
  std::vector<std::string> problems = std::exchange(inputs.warnings, {});
  TraceIndex traces = index_traces(inputs.files, problems);
  if (std::vector<RecordedJob> jobs = catalog_jobs(std::exchange(traces.identities, {})); !jobs.empty()) {
    leave_out_imports(inputs);
    problems.insert(problems.end(), inputs.warnings.begin(), inputs.warnings.end());
    return open_recorded(std::move(jobs), std::move(traces), job_id, last, std::move(problems));
  }
  std::vector<Capture> captures = read_captures(inputs.files, problems);
  const bool profiled = !captures.empty();
  std::unique_ptr<Source> source =
      profiled ? open_captures(std::move(captures)) : open_flight_recorder(inputs.files, problems);
  for (const InputFile& file : inputs.files) {
    if (file.kind == FileKind::kFlightRecorder && profiled)
      problems.push_back(file.path +
                         ": left out, since a Flight Recorder dump cannot be combined with a profiler's traces");
  }
  if (!source) {
    if (problems.empty()) throw Error(paths.front() + ": no traces in this folder");
    throw Error(problems.front() + (problems.size() > 1 ? fmt::format(" (and {})", format_count(problems.size() - 1,
                                                                                                "more unreadable file"))
                                                        : ""));
  }
  if (last) throw Error("--last is for nccl-skew's own traces; with another tool's, use --from");
  OpenedJob opened{std::move(source), std::move(problems)};
  opened.skipped[Skip::kFiles] = opened.warnings.size();
  if (!job_id.empty() && job_id != opened.source->job().id)
    throw Error(fmt::format("there is no job {}; these traces hold {}", job_id, opened.source->job().id));
  return opened;
}

}  // namespace nccl_skew
