// What the commands that look across jobs share.
#pragma once

#include "cli/options/command.h"
#include "history/history.h"

namespace nccl_skew::cli {

struct HistoryArguments {
  std::vector<std::string> paths;
  std::string history;
  std::optional<WallTime> from;
  std::optional<WallTime> to;
  std::optional<Nanos> last;

  bool empty() const { return paths.empty() && history.empty(); }
};

// PATH and --history, and with `window` the times. Then `others`.
std::vector<Option> history_options(HistoryArguments& arguments, bool window, const std::vector<Option>& others);
history::Window parse_window(const HistoryArguments& arguments);

// Empty if there is nowhere to keep one.
std::string history_path(const HistoryArguments& arguments);
// Reads what is new under the paths. Throws Error if that leaves it with no job.
void bring_up_to_date(history::Store& store, const HistoryArguments& arguments);
// On standard error.
void mention(const history::Outcome& outcome);

std::vector<std::string> parse_hosts(const std::string& list);

}  // namespace nccl_skew::cli
