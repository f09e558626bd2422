// Times `nccl-skew report` on large simulated jobs.
#include "cli/options/command.h"
#include "scale/child.h"
#include "scale/tables.h"

int main(int argc, char** argv) {
  using namespace nccl_skew::cli;
  scale::Setup setup{.shape = {16'384, 2'000}, .tool = scale::tool_path()};
  std::string folder;
  bool no_network = false;
  const auto command = [&](const char* name, const char* help, bool (*run)(const scale::Setup&)) {
    const std::vector<Option> options{{.names = "DIR", .value = &folder, .required = true},
                                      {"--ranks", &setup.shape.ranks, "(default: 16384)"},
                                      {"--collectives", &setup.shape.collectives, "Of each rank (default: 2000)"},
                                      {"--no-network", &no_network},
                                      {"--repeats", &setup.repeats},
                                      {"--tool", &setup.tool, "Another nccl-skew to time"}};
    return Command{name, help, options, [&, run] {
                     setup.cache = folder;
                     setup.shape.network = !no_network;
                     return run(setup) ? kDone : kFailed;
                   }};
  };
  return run_program(
      {"bench-scale", "Jobs are kept in DIR, and used again. It exits with 1 on a wrong answer or a missed target."},
      argc, argv,
      {command("make", "Write one job's traces into DIR",
               [](const scale::Setup& asked) {
                 scale::make_job(asked.shape, asked.cache);
                 return true;
               }),
       command("table", "Speed and memory on one machine, against ranks, length, threads and network events",
               scale::print_one_machine),
       command("mpi", "Memory and traffic under mpirun, with 1, 2 and 4 processes", scale::print_processes)});
}
