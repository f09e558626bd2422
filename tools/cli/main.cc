#include <map>

#include "cli/options/command.h"
#include "cli/output/output.h"
#include "parallel/mpi/mpi.h"
#include "terminal/progress_line.h"

namespace nccl_skew::cli {
namespace {

std::multimap<int, std::function<Command()>>& registered() {
  static std::multimap<int, std::function<Command()>> commands;
  return commands;
}

}  // namespace

void add_command(int position, std::function<Command()> describe) {
  registered().emplace(position, std::move(describe));
}

}  // namespace nccl_skew::cli

int main(int argc, char** argv) {
  using namespace nccl_skew;
  std::vector<cli::Command> commands;
  for (const auto& [position, describe] : cli::registered()) {
    cli::Command& command = commands.emplace_back(describe());
    command.run = [run = std::move(command.run)] {
      before_forced_exit(leave_nothing_behind);
      const ProgressLine progress;
      if (progress.is_on()) leave_nothing_on_signals();
      return run();
    };
  }
  return cli::run_program(
      {"nccl-skew", "Finds which GPU kept the others waiting in NCCL collectives, and which skew was only a clock."},
      argc, argv, commands);
}
