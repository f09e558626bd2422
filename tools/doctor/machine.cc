// Shared memory, CPUs and the trace folder.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "doctor.h"
#include "inquiry.h"
#include "mounts.h"
#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "nccl_skew/vocabulary.h"
#include "text/format.h"
#include "util/lists.h"

namespace nccl_skew::doctor {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMebibyte = 1 << 20;
constexpr std::uintmax_t kGibibyte = 1 << 30;

std::string format_size(std::uintmax_t bytes) {
  return bytes < kGibibyte ? fmt::format("{} MiB", bytes / kMebibyte)
                           : fmt::format("{:.1f} GiB", as_real(bytes) / kGibibyte);
}

std::vector<Mount> own_mounts() {
  std::ifstream lines("/proc/self/mountinfo");
  return read_mounts(lines);
}

bool lists(const std::string& commas, const std::string& item) {
  return ("," + commas + ",").find("," + item + ",") != std::string::npos;
}

// In CPUs: the tightest of this process's control group and those above it.
double cpu_quota() {
  double quota = kInfinity;
  const std::vector<Mount> mounts = own_mounts();
  std::istringstream groups(read_small_file("/proc/self/cgroup"));
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    for (const Mount& mount : mounts) {
      if (controllers.empty() ? mount.type != "cgroup2"
                              : !lists(controllers, "cpu") || mount.type != "cgroup" || !lists(mount.options, "cpu"))
        continue;
      std::string below = mount.root == "/" ? group : group.substr(std::min(group.size(), mount.root.size()));
      for (;; below.resize(below.rfind('/'))) {
        const std::string folder = mount.point + below + "/";
        std::istringstream numbers(controllers.empty() ? read_small_file(folder + "cpu.max")
                                                       : read_small_file(folder + "cpu.cfs_quota_us") + " " +
                                                             read_small_file(folder + "cpu.cfs_period_us"));
        if (double share = 0, period = 0; numbers >> share >> period && share > 0 && period > 0)
          quota = std::min(quota, share / period);
        if (below.find('/') == std::string::npos) break;
      }
    }
  }
  return quota;
}

int allowed_cpus() {
  std::vector<cpu_set_t> sets(8);
  const std::size_t bytes = sets.size() * sizeof(cpu_set_t);
  return sched_getaffinity(0, bytes, sets.data()) == 0 ? CPU_COUNT_S(bytes, sets.data())
                                                       : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

int visible_gpus() {
  if (const std::string list = environment("CUDA_VISIBLE_DEVICES"); !list.empty() && list != "all")
    return 1 + static_cast<int>(std::ranges::count(list, ','));
  return static_cast<int>(std::ranges::count_if(list_directory("/dev"), [](const std::string& name) {
    return name.starts_with("nvidia") && parse_number<unsigned>(name.substr(6));
  }));
}

bool in_container() {
  for (const char* name :
       {"KUBERNETES_SERVICE_HOST", "ENROOT_PID", "APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", "container"}) {
    if (!environment(name).empty()) return true;
  }
  return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

// Why files on this mount would not outlast the job. Empty if they would.
std::string why_fleeting(const Mount& mount) {
  if (contains(mount.root, "kubernetes.io~empty-dir")) return "an emptyDir, which goes with the pod";
  if (mount.type == "tmpfs" || mount.type == "ramfs")
    return "in memory, so it takes the job's, and goes with a container or a reboot";
  if (contains(mount.type, "overlay") || mount.type == "aufs" || (mount.point == "/" && in_container()))
    return "in the container's own file system, which goes with the container";
  return "";
}

}  // namespace

void check_shared_memory(Checks& checks) {
  const std::string mend =
      "Give it 1 GiB or more: `--shm-size=1g` or `--ipc=host` for Docker, or an emptyDir with `medium: Memory` at "
      "/dev/shm for Kubernetes.";
  std::error_code error;
  const fs::space_info space = fs::space("/dev/shm", error);
  if (error || access("/dev/shm", W_OK) != 0) {
    checks.push_back({"shm", Status::kFault,
                      fmt::format("NCCL cannot use /dev/shm: {}.", error ? error.message() : error_text(errno)), mend});
  } else if (space.capacity == 0) {
    checks.push_back({"shm", Status::kOk, "/dev/shm has no limit."});
  } else {
    Check check{"shm", Status::kOk,
                fmt::format("/dev/shm has {} free of {}.", format_size(space.available), format_size(space.capacity))};
    if (space.available < kGibibyte / 2) {
      const bool crashes = space.available <= 64 * kMebibyte;
      check.status = crashes ? Status::kFault : Status::kWarning;
      check.finding += crashes ? " With GPU stamps on, NCCL crashes when it has only 64 MiB."
                               : " NCCL needs more of it with GPU stamps on.";
      check.mend = space.capacity >= kGibibyte ? "Remove what dead jobs have left there, such as nccl-* files." : mend;
    }
    checks.push_back(std::move(check));
  }
}

void check_cpus(const Nccl& nccl, std::optional<int> ranks, Checks& checks) {
  const int gpus = visible_gpus();
  const int count = ranks.value_or(std::max(gpus, 1));
  // The launching thread and NCCL's proxy, which polls for stamps until a thread of their own does.
  const int each = nccl.version >= nccl_release(2, 31) ? 3 : 2;
  const double quota = cpu_quota();
  const double cpus = std::min<double>(allowed_cpus(), quota);
  Check check{"cpus", Status::kOk,
              fmt::format("{} allows {:g} CPU{} for {}{}.",
                          cpus == quota ? "The control group's quota" : "The affinity mask", cpus, cpus == 1 ? "" : "s",
                          format_count(count, "rank"), !ranks && gpus == 0 ? " (no GPU is visible; see --ranks)" : "")};
  if (cpus < each * count) {
    check.status = Status::kWarning;
    check.finding += fmt::format(
        " Each keeps up to {} threads busy, since NCCL polls for GPU stamps. With fewer CPUs that polling delays "
        "launches, and loosens the bounds.",
        each);
    check.mend = fmt::format(
        "Ask for at least {} CPUs, and more for data loaders: Slurm's --cpus-per-task, Docker's --cpus, or the pod's "
        "CPU limit.",
        each * count);
  }
  checks.push_back(std::move(check));
}

void check_folder(const std::string& folder, Checks& checks) {
  const std::string named = folder.empty() ? nccl_variable("NCCL_SKEW_DIR").value : folder;
  if (const std::string collector = nccl_variable("NCCL_SKEW_COLLECTOR").value; named.empty() && !collector.empty()) {
    checks.push_back({"folder", Status::kOk,
                      fmt::format("Traces would go to the collector at {}, which was not tried.", collector)});
    return;
  }
  std::error_code error;
  const fs::path path = fs::absolute(named.empty() ? "nccl-skew-traces" : named, error).lexically_normal();
  fs::path existing = path;
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  const std::string mend = "Set NCCL_SKEW_DIR to a folder on shared storage, or on a volume that outlasts the job.";
  const auto add = [&](Status status, const std::string& words) {
    checks.push_back({"folder", status, fmt::format("Traces would go to {}, {}.", path.string(), words),
                      status == Status::kOk ? "" : mend});
  };
  if (!fs::is_directory(existing, error))
    return add(Status::kFault, fmt::format("but {} is not a folder", existing.string()));
  if (access(existing.c_str(), W_OK | X_OK) != 0)
    return add(Status::kFault, fmt::format("but {} cannot be written: {}", existing.string(), error_text(errno)));

  const std::vector<Mount> mounts = own_mounts();
  const Mount* mount = mount_of(mounts, fs::canonical(existing, error));
  const std::uintmax_t room = fs::space(existing, error).available;
  if (const std::string why = mount != nullptr ? why_fleeting(*mount) : ""; !why.empty())
    return add(Status::kWarning, "which is " + why);
  if (room < kGibibyte)
    return add(room < 16 * kMebibyte ? Status::kFault : Status::kWarning,
               fmt::format("which has only {} free", format_size(room)));
  add(Status::kOk, fmt::format("on {} with {} free", mount != nullptr ? mount->type : "a disk", format_size(room)));
}

}  // namespace nccl_skew::doctor
