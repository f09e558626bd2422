// What the launcher says about this process, before any MPI is loaded.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nccl_skew::mpi {

using Seconds = std::chrono::duration<double>;

struct Launch {
  std::size_t me = 0;
  std::size_t size = 0;
  std::string host;
  bool slurm = false;                  // srun itself, and not an mpirun within a Slurm job
  std::vector<std::string> libraries;  // the likeliest first
  Seconds timeout{};

  // "process K of N on HOST: message"
  std::string signed_message(std::string_view message) const;
  // A line on standard error, in one write so that it does not mix with other processes'.
  void say(std::string_view message) const;
};

// How every message ends that may come of a launch that was not meant as one.
inline constexpr std::string_view kToRunAlone = "NCCL_SKEW_MPI=off makes each process work alone";

// Nothing for a process that is alone. Throws Error on a bad setting, and on a launch that MPI cannot join.
std::optional<Launch> find_launch();

}  // namespace nccl_skew::mpi
