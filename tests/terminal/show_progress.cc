// Runs a task under the progress line, as its input says: `task TOTAL`, `done COUNT`, `end`, `out WORD` and `err WORD`.
#include <iostream>
#include <optional>

#include "terminal/progress_line.h"
#include "terminal/temporary.h"
#include "util/progress.h"

int main() {
  using namespace nccl_skew;
  const ProgressLine line;
  leave_nothing_on_signals();
  std::optional<ProgressTask> task;
  for (std::string order, word; std::cin >> order && (order == "end" || std::cin >> word);) {
    if (order == "task") task.emplace("reading", std::stoull(word));
    if (order == "done") g_progress.done = std::stoull(word);
    if (order == "end") task.reset();
    if (order == "out") std::cout << word << '\n' << std::flush;
    if (order == "err") std::cerr << word << '\n';
  }
}
