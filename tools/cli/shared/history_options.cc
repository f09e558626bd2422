#include "history_options.h"

#include <filesystem>

#include "cli/options/values.h"
#include "cli/output/output.h"
#include "text/host_list.h"
#include "util/error.h"

namespace nccl_skew::cli {

std::vector<Option> history_options(HistoryArguments& arguments, bool window, const std::vector<Option>& others) {
  std::vector<Option> options{{"PATH", &arguments.paths, "Traces or folders"},
                              {"--history", &arguments.history,
                               "Keep the history here (default: in the folder, if there is only one)", "FILE"}};
  if (window) {
    options.insert(options.end(),
                   {{"--from", parsed(arguments.from, parse_time), "Only jobs that ran after this UTC time", "TIME"},
                    {"--to", parsed(arguments.to, parse_time), "Only jobs that ran before this one", "TIME"},
                    {"--last", parsed(arguments.last, parse_duration),
                     "Only jobs that ran in this much time up to now, such as 7d", "TIME"}});
  }
  append(options, others);
  return options;
}

history::Window parse_window(const HistoryArguments& arguments) {
  if (arguments.last && (arguments.from || arguments.to))
    throw UsageError("--last cannot be combined with --from or --to");
  history::Window window;
  window.from = arguments.last ? system_now() - *arguments.last : arguments.from.value_or(window.from);
  window.to = arguments.to.value_or(window.to);
  if (window.from > window.to) throw UsageError("--from is after --to");
  return window;
}

std::string history_path(const HistoryArguments& arguments) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!arguments.history.empty()) {
    if (!fs::exists(
            arguments.paths.empty() ? fs::path(arguments.history) : fs::absolute(arguments.history).parent_path(),
            error))
      throw Error(arguments.history +
                  (arguments.paths.empty() ? ": there is no such history" : ": its folder does not exist"));
    return arguments.history;
  }
  if (arguments.paths.size() != 1 || !fs::is_directory(arguments.paths.front(), error)) return "";
  // Whoever owns the folder could have a link there lead to any file.
  const std::string path = history::path_in(arguments.paths.front());
  if (fs::is_symlink(path, error))
    throw Error(path + ": this is a link; if that is meant, name the file with --history");
  return path;
}

void mention(const history::Outcome& outcome) {
  constexpr std::size_t kMostWarnings = 20;
  std::vector<std::string> warnings = outcome.problems;
  append(warnings, outcome.warnings);
  warn_of(at_most(warnings, kMostWarnings));
  if (warnings.size() > kMostWarnings)
    complain("and {} more warnings; `report --job` has each job's", warnings.size() - kMostWarnings);
  mention(outcome.skipped);
}

void bring_up_to_date(history::Store& store, const HistoryArguments& arguments) {
  const history::Outcome outcome =
      arguments.paths.empty() ? history::Outcome{} : history::read_traces(store, arguments.paths);
  if (!store.has_jobs()) {
    throw Error(!outcome.problems.empty() ? outcome.problems.front()
                : arguments.paths.empty() ? arguments.history + ": this history has no job"
                                          : arguments.paths.front() + ": no traces in this folder");
  }
  mention(outcome);
}

std::vector<std::string> parse_hosts(const std::string& list) {
  try {
    std::vector<std::string> hosts = expand_hosts(list);
    if (!std::ranges::all_of(hosts, is_plain_name)) throw Error("it is not hosts' names, such as node[01-04,07]");
    return hosts;
  } catch (const Error& error) {
    throw UsageError("--hosts \"{}\": {}", list.substr(0, 300), error.what());
  }
}

}  // namespace nccl_skew::cli
