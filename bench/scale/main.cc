// Times `nccl-skew report` on large simulated jobs.
#include <fmt/core.h>

#include <charconv>
#include <span>

#include "scale/tables.h"

namespace {

constexpr const char* kUsage = R"(bench-scale make DIR    write one job's traces into DIR
bench-scale table DIR   speed and memory on one machine, against ranks, length, threads and network events
bench-scale mpi DIR     memory and traffic under mpirun, with 1, 2 and 4 processes

  --ranks N (16384)  --collectives N (2000, of each rank)  --no-network  --repeats N (1)  --tool NCCL-SKEW

`table` and `mpi` keep their jobs in DIR, and use them again. They exit with 1 on a wrong answer or a missed target.
)";

int positive(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number <= 0)
    throw std::invalid_argument(fmt::format("\"{}\" is not a positive whole number", text));
  return number;
}

bool run(std::span<char*> words) {
  if (words.size() < 2) throw std::invalid_argument("a command and a folder are needed");
  scale::Setup setup{
      words[1], {16'384, 2'000}, std::filesystem::read_symlink("/proc/self/exe").replace_filename("nccl-skew")};
  for (std::size_t i = 2; i < words.size(); ++i) {
    const std::string option = words[i];
    const auto value = [&] {
      if (++i == words.size()) throw std::invalid_argument(option + " needs a value");
      return words[i];
    };
    if (option == "--ranks") {
      setup.shape.ranks = positive(value());
    } else if (option == "--collectives") {
      setup.shape.collectives = positive(value());
    } else if (option == "--no-network") {
      setup.shape.network = false;
    } else if (option == "--repeats") {
      setup.repeats = positive(value());
    } else if (option == "--tool") {
      setup.tool = value();
    } else {
      throw std::invalid_argument("there is no option " + option);
    }
  }
  const std::string command = words[0];
  if (command == "table") return scale::print_one_machine(setup);
  if (command == "mpi") return scale::print_processes(setup);
  if (command != "make") throw std::invalid_argument("there is no command " + command);
  scale::make_job(setup.shape, setup.cache);
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::invalid_argument& error) {
    fmt::print(stderr, "bench-scale: {}\n\n{}", error.what(), kUsage);
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench-scale: {}\n", error.what());
    return 1;
  }
}
