#include "command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "nccl_skew/number.h"
#include "text/format.h"
#include "text/log.h"

namespace nccl_skew::cli {
namespace {

void add_option(CLI::App& parser, const Option& option) {
  CLI::Option* added = nullptr;
  if (const auto* flag = std::get_if<bool*>(&option.value)) {
    added = parser.add_flag(option.names, **flag, option.help);
  } else if (const auto* text = std::get_if<std::string*>(&option.value)) {
    added = parser.add_option(option.names, **text, option.help);
  } else if (const auto* number = std::get_if<std::optional<double>*>(&option.value)) {
    added = parser.add_option(option.names, **number, option.help)->check(CLI::Range(0.0, 1e9).description(""));
  } else if (const auto* parse = std::get_if<Parser>(&option.value)) {
    added = parser.add_option_function<std::string>(option.names, std::bind_front(*parse, option.names), option.help);
  } else if (const auto* whole = std::get_if<int*>(&option.value)) {
    added = parser.add_option_function<std::string>(
        option.names,
        [&option, whole](const std::string& word) {
          **whole = parse_number<int>(word).value_or(0);
          if (**whole < 1 || **whole > option.most)
            throw UsageError("{} must be a whole number from 1 to {}", option.names, option.most);
        },
        option.help);
  } else {
    added = parser.add_option(option.names, *std::get<std::vector<std::string>*>(option.value), option.help);
    if (option.names.starts_with('-')) added->allow_extra_args(false);
    if (option.commas) added->delimiter(',');
  }
  if (!option.type.empty()) added->type_name(option.type);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  added->required(option.required);
}

int dispatch(const Command& program, const std::vector<Command>& commands, int argc, char** argv) {
  CLI::App app(program.description, program.name);
  app.set_version_flag("--version", program.name + " " NCCL_SKEW_VERSION);
  app.require_subcommand(commands.empty() ? 0 : 1);
  for (const Option& option : program.options) add_option(app, option);
  const Command* chosen = &program;
  char** end = argv + argc;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.description)->callback([&] { chosen = &command; });
    for (const Option& option : command.options) add_option(*parser, option);
    if (!command.footer.empty()) parser->footer(command.footer);
    if (command.after_dashes != nullptr && argc > 1 && argv[1] == command.name) {
      char** const dashes = std::find(argv, end, std::string_view("--"));
      if (dashes != end) command.after_dashes->assign(dashes + 1, end);
      end = dashes;
    }
  }
  try {
    app.parse(static_cast<int>(end - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  return chosen->run();
}

}  // namespace

int run_program(const Command& program, int argc, char** argv, const std::vector<Command>& commands) {
  try {
    return dispatch(program, commands, argc, argv);
  } catch (const std::exception& error) {
    complain(error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kWrongUsage : kFailed;
  }
}

}  // namespace nccl_skew::cli
