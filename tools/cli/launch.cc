// `env` and `run`: both load the plugin through NCCL_PROFILER_PLUGIN, and leave NCCL_NET_PLUGIN alone unless asked.
#include "launch.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>

#include "cli/output/output.h"
#include "cli/shared/connection.h"
#include "cli/shared/net_variables.h"
#include "nccl_skew/file.h"
#include "nccl_skew/nccl_faults.h"
#include "report.h"
#include "text/format.h"
#include "util/argv.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

namespace fs = std::filesystem;

void warn_of_other_profiler() {
  const std::string other = environment("NCCL_PROFILER_PLUGIN");
  if (!other.empty() && other != "skew")
    complain(
        "warning: this replaces NCCL_PROFILER_PLUGIN={0}, since NCCL loads one profiler; to keep it, set "
        "NCCL_SKEW_CHAIN={0}",
        other);
}

std::atomic<pid_t> g_child{0};

// A terminal signals the whole group, child included. What was sent to us alone is passed on.
void pass_on(int signal, siginfo_t* info, void* /*context*/) {
  if (g_child > 0 && info->si_code != SI_KERNEL) kill(g_child, signal);
}

// The status as a shell reports it, negated if the command could not be started.
int execute(const std::vector<std::string>& command) {
  const std::vector<char*> words = pointers_to(command);

  constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
  std::array<struct sigaction, kSignals.size()> before{};
  struct sigaction forward {};
  forward.sa_sigaction = pass_on;
  forward.sa_flags = SA_SIGINFO | SA_RESTART;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &before[i]);
    if (before[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &forward, nullptr);
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ);
  int status = 0;
  g_child = child;
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  g_child = 0;
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before[i], nullptr);

  if (error == 0) return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  complain("cannot run {}: {}", command.front(), error_text(error));
  return error == ENOENT ? -127 : -126;
}

}  // namespace

std::string plugin_directory() {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  // pip puts the plugins in a folder of their own.
  for (const fs::path& place : {prefix / "libexec/nccl-skew", prefix / "lib"}) {
    if (fs::exists(place / kProfilerLibrary)) return place;
  }
  throw Error("{0} is in neither {1}/lib nor {1}/libexec/nccl-skew; reinstall nccl-skew", kProfilerLibrary,
              prefix.string());
}

namespace {

struct LaunchArguments {
  std::string directory;
  NetArguments net;
  bool all_ranks = false;
  std::optional<wire::Address> collector;  // of `env`
  std::vector<std::string> command;        // of `run`
};

int env(const LaunchArguments& arguments) {
  Variables more = net_variables(arguments.net);
  if (!arguments.directory.empty()) more.emplace(more.begin(), "NCCL_SKEW_DIR", fs::absolute(arguments.directory));
  if (arguments.collector) more.emplace_back("NCCL_SKEW_COLLECTOR", arguments.collector->text());
  if (arguments.all_ranks && environment(kBroadcastVariable).empty()) more.emplace_back(kBroadcastVariable, "0");
  Output output("");
  warn_of_other_profiler();
  output.stream() << fmt::format("export LD_LIBRARY_PATH={}\"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\"\n",
                                 shell_quoted(plugin_directory()))
                  << "export NCCL_PROFILER_PLUGIN=skew\n";
  for (const auto& [name, value] : more) output.stream() << "export " << name << '=' << shell_quoted(value) << '\n';
  output.commit();
  return kDone;
}

int run(const LaunchArguments& arguments) {
  if (arguments.command.empty())
    throw UsageError("run needs a command after --, as in: nccl-skew run -- torchrun train.py");
  std::string directory = arguments.directory.empty() ? environment("NCCL_SKEW_DIR") : arguments.directory;
  directory = fs::absolute(directory.empty() ? "nccl-skew-traces" : directory);
  const std::string libraries = environment("LD_LIBRARY_PATH");
  warn_of_other_profiler();
  setenv("LD_LIBRARY_PATH", (plugin_directory() + (libraries.empty() ? "" : ":" + libraries)).c_str(), 1);
  setenv("NCCL_PROFILER_PLUGIN", "skew", 1);
  setenv("NCCL_SKEW_DIR", directory.c_str(), 1);
  for (const auto& [name, value] : net_variables(arguments.net)) setenv(name.c_str(), value.c_str(), 1);
  if (arguments.all_ranks) setenv(kBroadcastVariable, "0", 0);

  const std::vector<std::string> old_files = list_directory(directory);
  const int status = execute(arguments.command);
  if (status < 0) return -status;

  ReportArguments own;
  for (const std::string& name : list_directory(directory)) {
    if (name.ends_with(".skew") && !std::ranges::binary_search(old_files, name))
      own.selection.paths.push_back(fs::path(directory) / name);
  }
  try {
    if (own.selection.paths.empty()) {
      throw Error(
          "the command left no trace in {}: it made no NCCL communicator, its NCCL is older than 2.27, or "
          "its ranks did not get the variables",
          directory);
    }
    report(own);
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return status;
}

Option directory_option(std::string& directory) {
  return {"--dir", &directory, "Where traces go (default: ./nccl-skew-traces)", "DIR"};
}

// Ranks that disagree on that variable hang or get wrong data, so only the user can say that it is safe.
Option all_ranks_option(bool& all_ranks) {
  return {"--all-ranks", &all_ranks,
          "The variables reach every rank, so also set NCCL_ALLGATHERV_ENABLE=0, to record broadcasts"};
}

Command describe_env(LaunchArguments& arguments) {
  return {
      "env", "Print the variables for a batch script",
      with_net_options(arguments.net, {directory_option(arguments.directory),
                                       {"--collector", parsed(arguments.collector, parse_address),
                                        "Stream to this collector; files are written too only with --dir", "HOST:PORT"},
                                       all_ranks_option(arguments.all_ranks)}),
      [&] { return env(arguments); }};
}
const Registration kEnv(10, describe_env);

Command describe_run(LaunchArguments& arguments) {
  return {
      "run",
      "Set the variables, run a command, and report on it",
      with_net_options(arguments.net, {directory_option(arguments.directory), all_ranks_option(arguments.all_ranks)}),
      [&] { return run(arguments); },
      "The command follows --, as in: nccl-skew run -- torchrun --nproc-per-node 8 train.py",
      &arguments.command};
}
const Registration kRun(20, describe_run);

}  // namespace
}  // namespace nccl_skew::cli
