// How a command describes itself. main.cc hands these to the parser, and is the only file that knows it.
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
  std::variant<std::string*, std::vector<std::string>*, bool*, std::optional<double>*> value;
  std::string help;
  std::string type;  // what the help calls the value
  std::vector<std::string> choices;
  bool required = false;
  bool commas = false;  // also separate a vector's values
};

struct Command {
  std::string name;
  std::string description;
  std::vector<Option> options;
  std::function<int()> run;  // owns what the options point to
  std::string footer;
  std::vector<std::string>* after_dashes = nullptr;  // takes the words after --, which the parser never sees
};

// A command's file has one of these at namespace scope. Help lists commands by `position`.
struct Registration {
  Registration(int position, Command (*describe)());
};

}  // namespace nccl_skew::cli
