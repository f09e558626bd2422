#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>

#include "cli/commands.h"
#include "cli/output.h"

namespace nccl_skew::cli {
namespace {

using Action = std::function<int()>;

// Gives the command's arguments a home, and makes it the action when it is chosen.
template <class Arguments, class Function>
std::pair<CLI::App*, Arguments*> add_command(CLI::App& app, Action& action, const char* name, const char* description,
                                             Function function) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(name, description);
  command->callback(
      [&action, arguments, function] { action = [arguments, function] { return function(*arguments); }; });
  return {command, arguments.get()};
}

void add_selection(CLI::App& command, Selection& selection) {
  command
      .add_option("PATH", selection.paths, "Traces or folders: ours, PyTorch profiler JSON, or Nsight Systems SQLite")
      ->required();
  command.add_option("--job", selection.job, "Which job, of several (default: the newest)")->type_name("ID");
  command.add_option("--from", selection.from, "Only from this time after the job's start, such as 90s")
      ->type_name("TIME");
  command.add_option("--to", selection.to, "Only up to this time")->type_name("TIME");
  command.add_option("--ranks", selection.ranks, "Only these ranks' waits, such as 0-7,16")->type_name("LIST");
  command
      .add_option("--comm", selection.communicators, "Only this communicator, by name or start of id; may be repeated")
      ->allow_extra_args(false)
      ->type_name("NAME");
  command
      .add_option("--clock-tolerance", selection.clock_tolerance,
                  "A clock within this is never a finding (default: 10us)")
      ->type_name("TIME");
}

void add_report(CLI::App& app, Action& action) {
  const auto [command, arguments] =
      add_command<ReportArguments>(app, action, "report", "Say who made whom wait, and why", report);
  add_selection(*command, arguments->selection);
  command->add_option("--format", arguments->format)->check(CLI::IsMember({"text", "json"}));
  command->add_option("-o,--output", arguments->output, "Write here instead of to standard output")->type_name("FILE");
  command->add_flag("--all", arguments->all, "Show every finding, rank, communicator and link");
  command->add_option("--gpu-hour-price", arguments->price, "Also give the wait in money")
      ->check(CLI::Range(0.0, 1e9).description(""));
  command
      ->add_option("--explain", arguments->explain, "Show one collective rank by rank: worst, or such as AllReduce:17")
      ->type_name("WHICH");
  command
      ->add_option("--fail-on", arguments->limits,
                   "Exit with 3 on: any, CAUSE, CAUSE=SIZE, wait=5%, wait=TIME, skew=TIME, incomplete")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("LIMIT");
}

void add_launchers(CLI::App& app, Action& action, std::vector<std::string> command) {
  const auto [print, directory] =
      add_command<std::string>(app, action, "env", "Print the variables for a batch script", env);
  print->add_option("--dir", *directory, "Where traces go (default: ./nccl-skew-traces)")->type_name("DIR");

  const auto [start, arguments] =
      add_command<RunArguments>(app, action, "run", "Set the variables, run a command, and report on it", run);
  start->add_option("--dir", arguments->directory, "Where traces go (default: ./nccl-skew-traces)")->type_name("DIR");
  start->add_flag("--all-ranks", arguments->all_ranks,
                  "The command starts every rank of the job, so NCCL_ALLGATHERV_ENABLE=0 is safe to set");
  start->footer("The command follows --, as in: nccl-skew run -- torchrun --nproc-per-node 8 train.py");
  arguments->command = std::move(command);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Finds which GPU kept the others waiting in NCCL collectives, and which skew was only a clock.",
               "nccl-skew");
  app.set_version_flag("--version", "nccl-skew " NCCL_SKEW_VERSION);
  app.require_subcommand(1);
  Action action;
  // The command that `run` starts is cut off first, since the parser would interpret some words of it.
  char** const end = argv + argc;
  char** const dashes =
      argc > 1 && std::string_view(argv[1]) == "run" ? std::find(argv, end, std::string_view("--")) : end;
  add_launchers(app, action, {dashes == end ? end : dashes + 1, end});
  add_report(app, action);
  const auto [print, paths] =
      add_command<std::vector<std::string>>(app, action, "dump", "Print a trace's records as JSON lines", dump);
  print->add_option("PATH", *paths, "Traces or folders")->required();
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  return action();
}

}  // namespace
}  // namespace nccl_skew::cli

int main(int argc, char** argv) {
  using namespace nccl_skew::cli;
  try {
    return dispatch(argc, argv);
  } catch (const UsageError& error) {
    complain(error.what());
    return kWrongUsage;
  } catch (const std::exception& error) {
    complain(error.what());
    return kFailed;
  }
}
