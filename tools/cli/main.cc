#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>

#include "cli/options/command.h"
#include "cli/output/output.h"
#include "parallel/mpi/mpi.h"
#include "terminal/progress_line.h"

namespace nccl_skew::cli {
namespace {

std::multimap<int, Command (*)()>& registered() {
  static std::multimap<int, Command (*)()> commands;
  return commands;
}

void add_option(CLI::App& parser, const Option& option) {
  CLI::Option* added = nullptr;
  if (const auto* flag = std::get_if<bool*>(&option.value)) {
    added = parser.add_flag(option.names, **flag, option.help);
  } else if (const auto* text = std::get_if<std::string*>(&option.value)) {
    added = parser.add_option(option.names, **text, option.help);
  } else if (const auto* number = std::get_if<std::optional<double>*>(&option.value)) {
    added = parser.add_option(option.names, **number, option.help)->check(CLI::Range(0.0, 1e9).description(""));
  } else {
    added = parser.add_option(option.names, *std::get<std::vector<std::string>*>(option.value), option.help);
    if (option.names.starts_with('-')) added->allow_extra_args(false);
    if (option.commas) added->delimiter(',');
  }
  if (!option.type.empty()) added->type_name(option.type);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  added->required(option.required);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Finds which GPU kept the others waiting in NCCL collectives, and which skew was only a clock.",
               "nccl-skew");
  app.set_version_flag("--version", "nccl-skew " NCCL_SKEW_VERSION);
  app.require_subcommand(1);
  std::map<std::string, Command> commands;
  char** end = argv + argc;
  for (const auto& [position, describe] : registered()) {
    Command command = describe();
    CLI::App* parser = app.add_subcommand(command.name, command.description);
    for (const Option& option : command.options) add_option(*parser, option);
    if (!command.footer.empty()) parser->footer(command.footer);
    if (command.after_dashes != nullptr && argc > 1 && argv[1] == command.name) {
      char** const dashes = std::find(argv, end, std::string_view("--"));
      if (dashes != end) command.after_dashes->assign(dashes + 1, end);
      end = dashes;
    }
    commands.emplace(parser->get_name(), std::move(command));
  }
  try {
    app.parse(static_cast<int>(end - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  before_forced_exit(leave_nothing_behind);
  const ProgressLine progress;
  if (progress.is_on()) leave_nothing_on_signals();
  return commands.at(app.get_subcommands().front()->get_name()).run();
}

}  // namespace

Registration::Registration(int position, Command (*describe)()) { registered().emplace(position, describe); }

}  // namespace nccl_skew::cli

int main(int argc, char** argv) {
  using namespace nccl_skew;
  using namespace cli;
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
