// How a command describes itself. Only command.cc knows the parser.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace nccl_skew::cli {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kLimitExceeded = 3 };

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string names;  // "-o,--output", or "PATH" for the words that are not options
  // A bool makes a flag, and a vector an option that may be repeated. A number is from 0 to 1e9.
  std::variant<std::string*, std::vector<std::string>*, bool*, std::optional<double>*, int*> value;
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
  std::function<int()> run;  // owns what the options point to
  std::string footer;
  std::vector<std::string>* after_dashes = nullptr;  // takes the words after --, which the parser never sees
};

// Runs the one of `commands` that the words name, or the program if it has none. Gives the exit status.
int run_program(const Command& program, int argc, char** argv, const std::vector<Command>& commands = {});

// A command's file has one of these at namespace scope. Help lists commands by `position`.
struct Registration {
  Registration(int position, Command (*describe)());
};

}  // namespace nccl_skew::cli
