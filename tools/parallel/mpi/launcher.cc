#include "launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "text/format.h"
#include "text/host_list.h"
#include "util/error.h"

namespace nccl_skew::mpi {
namespace {

constexpr Seconds kDefaultTimeout{60};

enum class Kind { kOpenMpi, kPmi, kSlurm };

struct Launcher {
  Kind kind;
  const char* size;
  const char* rank;
};

// mpirun comes first, as it starts its daemons with srun. A batch script and an salloc shell have SLURM_NTASKS and
// SLURM_PROCID, but only the tasks of a step have its size.
constexpr std::array<Launcher, 3> kLaunchers{{{Kind::kOpenMpi, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                              {Kind::kPmi, "PMI_SIZE", "PMI_RANK"},
                                              {Kind::kSlurm, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}};

bool is_set(const char* name) { return !environment(name).empty(); }

// Debian calls MPICH's libmpich, and Cray names its own for the compiler that built it.
std::vector<std::string> usual_libraries(const Launch& launch, Kind kind) {
  const std::string open_mpi = "libmpi.so.40";
  if (kind == Kind::kOpenMpi) return {open_mpi};
  std::vector<std::string> names{"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi_gnu.so.12",
                                 "libmpi_gnu_123.so.12"};
  if (is_set("PMIX_RANK")) {
    names.insert(names.begin(), open_mpi);
  } else if (launch.slurm) {
    names.push_back(open_mpi);
  }
  return names;
}

// Without one of these, MPI_Init either aborts or makes each task a world of its own.
bool has_rendezvous() {
  constexpr std::array kSigns{"PMIX_RANK", "PMI_RANK", "PMI_CONTROL_PORT", "PALS_RANKID", "I_MPI_PMI_LIBRARY"};
  return std::ranges::any_of(kSigns, is_set);
}

Seconds find_timeout(const Launch& launch) {
  constexpr const char* kName = "NCCL_SKEW_MPI_TIMEOUT";
  if (!is_set(kName)) return kDefaultTimeout;
  const double seconds = parse_number<double>(environment(kName)).value_or(0);
  if (seconds >= 1 && seconds <= 1e6) return Seconds(seconds);
  throw Error(launch.signed_message(
      fmt::format("{}: \"{}\" is not a number of seconds from 1 to 1000000", kName, environment(kName))));
}

}  // namespace

std::string Launch::signed_message(std::string_view message) const {
  return fmt::format("process {} of {} on {}: {}", me, size, host, message);
}

void Launch::say(std::string_view message) const {
  const std::string line = fmt::format("nccl-skew: {}\n", printable(signed_message(message)));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

std::optional<Launch> find_launch() {
  const std::string chosen = environment("NCCL_SKEW_MPI");
  const auto launcher = std::ranges::find_if(kLaunchers, [](const Launcher& one) { return is_set(one.size); });
  if (chosen == "off" || launcher == kLaunchers.end()) return std::nullopt;
  const auto size = parse_number<std::size_t>(environment(launcher->size));
  const auto me = parse_number<std::size_t>(environment(launcher->rank));
  if (!size || !me || *size < 2) return std::nullopt;

  Launch launch{.me = *me, .size = *size, .host = host_name()};
  launch.slurm = launcher->kind != Kind::kOpenMpi &&
                 parse_number<std::size_t>(environment("SLURM_STEP_NUM_TASKS")) == size &&
                 parse_number<std::size_t>(environment("SLURM_PROCID")) == me;
  // `srun --pty bash` gives a shell to one task, and what is typed there runs in that task only.
  if (launch.slurm && is_set("SLURM_PTY_PORT")) return std::nullopt;
  launch.timeout = find_timeout(launch);
  launch.libraries = chosen.empty() ? usual_libraries(launch, launcher->kind) : std::vector{chosen};
  if (launcher->kind == Kind::kSlurm && chosen.empty() && !has_rendezvous()) {
    throw Error(launch.signed_message(
        fmt::format("srun gave its tasks no way to find each other; add --mpi=pmix for Open MPI or --mpi=pmi2 for "
                    "MPICH, or start one task with -n 1. {}",
                    kToRunAlone)));
  }
  return launch;
}

}  // namespace nccl_skew::mpi
