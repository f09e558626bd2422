// How a command describes itself. Only command.cc knows the parser.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "util/error.h"

namespace nccl_skew::cli {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kLimitExceeded = 3 };

class UsageError : public Failure {
 public:
  using Failure::Failure;
};

// Takes an option's text. Throws UsageError, which names the option.
using Parser = std::function<void(const std::string& option, const std::string& text)>;

Parser parsed(auto& value, auto parse) {
  return [&value, parse](const std::string& option, const std::string& text) { value = parse(option, text); };
}
// An empty text, as from a script's unset variable, leaves this one out.
template <class T>
Parser parsed(std::optional<T>& value, auto parse) {
  return [&value, parse](const std::string& option, const std::string& text) {
    if (!text.empty()) value = parse(option, text);
  };
}

struct Option {
  std::string names;  // "-o,--output", or "PATH" for the words that are not options
  // A bool makes a flag, and a vector an option that may be repeated. A number is from 0 to 1e9.
  std::variant<std::string*, std::vector<std::string>*, bool*, std::optional<double>*, int*, Parser> value;
  std::string help;
  std::string type;  // what the help calls the value
  std::vector<std::string> choices;
  bool required = false;
  bool commas = false;       // also separate a vector's values
  int most = 1'000'000'000;  // of an int, which is from 1
};

inline Option output_option(std::string& path) {
  return {"-o,--output", &path, "Write here instead of to standard output", "FILE"};
}
inline Option format_option(std::string& format, std::vector<std::string> choices) {
  return {.names = "--format", .value = &format, .choices = std::move(choices)};
}

struct Command {
  std::string name;
  std::string description;
  std::vector<Option> options;
  std::function<int()> run;
  std::string footer;
  std::vector<std::string>* after_dashes = nullptr;  // takes the words after --, which the parser never sees
};

// Runs the one of `commands` that the words name, or the program if it has none. Gives the exit status.
int run_program(const Command& program, int argc, char** argv, const std::vector<Command>& commands = {});

void add_command(int position, std::function<Command()> describe);

// A command's file has one of these at namespace scope. It keeps the arguments. Help lists commands by `position`.
struct Registration {
  template <class Arguments>
  Registration(int position, Command (*describe)(Arguments&)) {
    add_command(position, [describe, arguments = std::make_shared<Arguments>()] { return describe(*arguments); });
  }
};

}  // namespace nccl_skew::cli
