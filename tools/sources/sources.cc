#include "sources.h"

#include <filesystem>
#include <utility>

#include "read_captures.h"
#include "sources/bundle/bundle.h"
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

OpenedJob open_recorded(std::vector<RecordedJob> jobs, TraceIndex traces, const JobChoice& choice,
                        std::optional<Nanos> last, std::vector<std::string> warnings) {
  const std::string& id = choice.id;
  sort_unique(warnings);
  Skipped skipped;
  skipped[Skip::kFiles] = warnings.size();
  const auto find = [&](auto matches) { return std::ranges::find_if(jobs, matches); };
  // A process that made only a communicator of its own is no job to report on.
  const auto is_wanted = [&](const RecordedJob& job) {
    return id.empty() ? job.job.communicators.front().members.size() > 1 || job.job.communicators.size() > 1
                      : job.job.id == id;
  };
  auto chosen = find([&](const RecordedJob& job) { return is_wanted(job) && job.job.started <= choice.begun_by; });
  if (chosen == jobs.end()) chosen = find(is_wanted);
  if (chosen == jobs.end())
    chosen =
        find([&](const RecordedJob& job) { return id.empty() || job.label == id || job.label.starts_with(id + "."); });
  if (chosen == jobs.end()) throw Error("there is no job {}; these traces hold {}", id, list_jobs(jobs));
  RecordedJob recorded = std::move(*chosen);
  jobs.erase(chosen);
  if (!jobs.empty() && id.empty())
    warnings.push_back(fmt::format("this is the newest job{}; --job chooses one of the others: {}",
                                   choice.begun_by ? " of that time" : "", list_jobs(jobs)));
  return {open_trace_source(std::move(recorded), std::move(traces), last), std::move(warnings), skipped};
}

}  // namespace

OpenedJob open_job(const std::vector<std::string>& paths, const JobChoice& choice, std::optional<Nanos> last,
                   Transport* transport) {
  const std::string& job_id = choice.id;
  if (transport != nullptr) {
    std::vector<std::string> problems;
    TraceIndex traces = index_together(*transport, paths, problems);
    if (std::vector<RecordedJob> jobs = catalog_jobs(std::exchange(traces.identities, {})); !jobs.empty())
      return open_recorded(std::move(jobs), std::move(traces), choice, last, std::move(problems));
    if (transport->me() != 0) return {};
  }
  Inputs inputs = find_inputs(paths);
  std::vector<std::string> problems = std::exchange(inputs.warnings, {});
  const std::shared_ptr<void> unpacked = unpack_bundles(inputs.files);
  TraceIndex traces = index_traces(inputs.files, problems);
  traces.borrowed = unpacked;
  if (std::vector<RecordedJob> jobs = catalog_jobs(std::exchange(traces.identities, {})); !jobs.empty()) {
    leave_out_imports(inputs);
    append(problems, inputs.warnings);
    return open_recorded(std::move(jobs), std::move(traces), choice, last, std::move(problems));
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
    throw Error("there is no job {}; these traces hold {}", job_id, opened.source->job().id);
  return opened;
}

std::vector<FoundJob> find_recorded_jobs(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  TraceIndex all = index_traces(files, problems);
  std::vector<FoundJob> found;
  for (RecordedJob& job : catalog_jobs(std::exchange(all.identities, {}))) {
    FoundJob& one =
        found.emplace_back(FoundJob{job.label.empty() ? job.job.id.substr(0, job.job.id.find('-')) : job.label});
    TraceIndex own;
    for (const Stream& stream : job.streams) {
      const ProcessFiles& process = own.streams[stream.id] = all.streams.at(stream.id);
      append(one.paths, process.paths);
    }
    one.open = [job = std::move(job), own = std::move(own)]() mutable {
      return OpenedJob{open_trace_source(std::move(job), std::move(own), std::nullopt)};
    };
  }
  std::ranges::reverse(found);
  return found;
}

std::vector<FoundJob> find_imported_jobs(const std::vector<InputFile>& files, std::vector<std::string>& problems) {
  std::vector<Capture> captures = read_captures(files, problems);
  const auto folder_of = [](const Capture& capture) { return std::filesystem::path(capture.path).parent_path(); };
  std::map<std::pair<std::optional<std::int64_t>, std::string>, std::filesystem::path> homes;  // by rank, or else host
  const bool apart = std::ranges::any_of(captures, [&](const Capture& capture) {
    return homes.try_emplace({capture.rank, capture.rank ? "" : capture.host}, folder_of(capture)).first->second !=
           folder_of(capture);
  });
  std::map<std::filesystem::path, std::vector<Capture>> jobs;
  for (Capture& capture : captures) jobs[apart ? folder_of(capture) : ""].push_back(std::move(capture));
  std::vector<FoundJob> found;
  for (auto& [folder, own] : jobs) {
    FoundJob& one = found.emplace_back();
    for (const Capture& capture : own) one.paths.push_back(capture.path);
    one.open = [captured = std::move(own)]() mutable { return OpenedJob{open_captures(std::move(captured))}; };
  }
  return found;
}

void write_bundle(std::ostream& out, const std::vector<std::string>& paths, const std::string& job_id, Stretch time) {
  std::vector<std::string> problems;
  TraceIndex traces = index_traces(find_inputs(paths).files, problems);
  for (const RecordedJob& job : catalog_jobs(traces.identities)) {
    if (job.job.id == job_id) return cut_bundle(out, job, traces, time);
  }
  throw Error("a bundle is cut from nccl-skew's own traces; these files are their own evidence");
}

}  // namespace nccl_skew
