#include "cores.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <sstream>

#include "nccl_skew/file.h"

namespace nccl_skew::mpi {
namespace {

struct Seat {
  std::string machine;
  std::string cgroup;
  std::string cores;  // a 0 or a 1 for each

  explicit Seat(const std::string& description) { std::istringstream(description) >> machine >> cgroup >> cores; }
  bool has(std::size_t core) const { return core < cores.size() && cores[core] == '1'; }
};

}  // namespace

std::string describe_seat() {
  cpu_set_t allowed;
  std::string cores;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int core = 0; core < CPU_SETSIZE; ++core) cores += CPU_ISSET(core, &allowed) ? '1' : '0';
  }
  // Containers on one machine have different host names, and the same boot.
  const auto hash_of = [](const char* path) { return std::hash<std::string>()(read_small_file(path)); };
  return fmt::format("{:x} {:x} {}", hash_of("/proc/sys/kernel/random/boot_id"), hash_of("/proc/self/cgroup"),
                     cores.substr(0, cores.rfind('1') + 1));
}

std::size_t share_of_cores(const std::vector<std::string>& seats, std::size_t me, std::size_t usable) {
  const Seat mine(seats[me]);
  std::vector<Seat> neighbours;
  for (const std::string& description : seats) {
    if (Seat seat(description); seat.machine == mine.machine) neighbours.push_back(std::move(seat));
  }
  const auto count = [&](const auto& test) { return static_cast<double>(std::ranges::count_if(neighbours, test)); };
  double share = 0;
  std::size_t allowed = 0;
  for (std::size_t core = 0; core < mine.cores.size(); ++core) {
    if (!mine.has(core)) continue;
    share += 1 / count([&](const Seat& seat) { return seat.has(core); });
    ++allowed;
  }
  if (allowed == 0) share = static_cast<double>(usable) / static_cast<double>(neighbours.size());
  // Fewer than are allowed means a quota, which is the whole cgroup's.
  if (usable < allowed) {
    share = std::min(share,
                     static_cast<double>(usable) / count([&](const Seat& seat) { return seat.cgroup == mine.cgroup; }));
  }
  return std::max<std::size_t>(static_cast<std::size_t>(share + 1e-6), 1);
}

}  // namespace nccl_skew::mpi
