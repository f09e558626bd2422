// What each command takes. main.cc fills these in, and is the only file that knows the parser.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace nccl_skew::cli {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kLimitExceeded = 3 };

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Which job, and which part of it.
struct Selection {
  std::vector<std::string> paths;
  std::string job;
  std::string from;
  std::string to;
  std::string ranks;
  std::vector<std::string> communicators;
  std::string clock_tolerance = "10us";
};

struct ReportArguments {
  Selection selection;
  std::string format = "text";
  std::string output;
  bool all = false;
  std::optional<double> price;
  std::string explain;
  std::vector<std::string> limits;
};
int report(const ReportArguments& arguments);

int dump(const std::vector<std::string>& paths);

int env(const std::string& directory);

struct RunArguments {
  std::string directory;
  bool all_ranks = false;
  std::vector<std::string> command;
};
int run(const RunArguments& arguments);

}  // namespace nccl_skew::cli
