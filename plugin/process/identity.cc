#include "process/identity.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <initializer_list>

#include "nccl_skew/file.h"
#include "nccl_skew/known_settings.h"
#include "nccl_skew/number.h"
#include "net/site.h"

namespace nccl_skew::plugin {
namespace {

constexpr std::size_t kMaxText = 1024;
constexpr std::size_t kMaxSettings = 256;

std::string first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::string value = environment(name);
    if (!value.empty() && value != "none") return value.substr(0, kMaxText);  // torchrun's run id is "none" by default
  }
  return {};
}

std::int64_t first_number(std::initializer_list<const char*> names, std::int64_t fallback) {
  const std::int64_t value = parse_number<std::int64_t>(first_set(names)).value_or(-1);
  return value >= 0 ? value : fallback;
}

std::string host_name() {
  std::string name = first_set({"NCCL_SKEW_HOST", "NCCL_HOSTID"});
  char own[256] = {};
  if (name.empty() && gethostname(own, sizeof own - 1) == 0) name = own;
  return name;
}

// A time namespace shifts the raw clock, so its offsets are part of the clock's identity.
std::string boot_identity() {
  std::string offsets = read_small_file("/proc/self/timens_offsets");
  std::erase_if(offsets, [](char c) { return c != '-' && (c < '0' || c > '9'); });
  if (offsets.find_first_not_of('0') == std::string::npos) offsets.clear();
  return read_small_file("/proc/sys/kernel/random/boot_id") + offsets;
}

std::string job_name() {
  std::string job = first_set({"NCCL_SKEW_JOB", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID"});
  const std::string step = environment("SLURM_STEP_ID");
  if (!job.empty() && !step.empty() && job == environment("SLURM_JOB_ID")) job += "." + step;
  return job;
}

std::vector<trace::Setting> nccl_settings() {
  std::vector<trace::Setting> settings;
  for (char** entry = environ; entry != nullptr && *entry != nullptr && settings.size() < kMaxSettings; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (name == text || !is_known_setting(name)) continue;
    settings.push_back({std::string(name), std::string(text.substr(name.size() + 1, kMaxText))});
  }
  std::sort(settings.begin(), settings.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return settings;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        static_cast<std::vector<std::string>*>(out)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

bool external_net_loaded() {
  const std::string named = environment("NCCL_NET_PLUGIN");
  if (!named.empty() && named != "none" && !names_own_net_plugin(named)) return true;
  if (names_own_net_plugin(named) && !first_set({"NCCL_SKEW_NET"}).empty()) return true;
  const auto paths = loaded_libraries();
  return std::any_of(paths.begin(), paths.end(), [](const std::string& path) {
    return path.find("libnccl-net") != std::string::npos && !names_own_net_plugin(path);
  });
}

}  // namespace

// Python loads its extensions privately, and PyTorch may carry NCCL inside one of its own libraries.
void* find_in_loaded_nccl(const char* name) {
  for (const std::string& path : loaded_libraries()) {
    const bool may_hold = path.find("nccl") != std::string::npos || path.find("torch_cuda") != std::string::npos;
    if (!may_hold || path.find("libnccl-profiler-skew") != std::string::npos) continue;
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* symbol = dlsym(library, name);
    dlclose(library);
    if (symbol != nullptr) return symbol;
  }
  return nullptr;
}

int loaded_nccl_version() {
  void* symbol = dlsym(RTLD_DEFAULT, "ncclGetVersion");
  if (symbol == nullptr) symbol = find_in_loaded_nccl("ncclGetVersion");
  int version = 0;
  if (symbol != nullptr) reinterpret_cast<int (*)(int*)>(symbol)(&version);
  return version;
}

trace::Process describe_process(int profiler_version) {
  trace::Process process;
  process.host = host_name();
  process.boot = boot_identity();
  process.pid = getpid();
  process.program = read_small_file("/proc/self/comm");
  process.job = job_name();
  process.restart = first_number({"SLURM_RESTART_COUNT"}, 0) + first_number({"TORCHELASTIC_RESTART_COUNT"}, 0);
  // RANK comes first: under `srun torchrun`, SLURM_PROCID numbers the launchers.
  process.launcher_rank = first_number({"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}, -1);
  process.nccl_version = loaded_nccl_version();
  process.profiler_version = profiler_version;
  process.external_net = external_net_loaded();
  process.settings = nccl_settings();
  process.account = first_set({"SLURM_JOB_ACCOUNT"});
  process.partition = first_set({"SLURM_JOB_PARTITION"});
  process.pod_namespace = first_set({"POD_NAMESPACE"});
  if (process.pod_namespace.empty())
    process.pod_namespace =
        read_small_file("/var/run/secrets/kubernetes.io/serviceaccount/namespace").substr(0, kMaxText);
  // In a pod it is the image's.
  if (process.pod_namespace.empty()) process.user = first_set({"SLURM_JOB_USER", "PBS_O_LOGNAME", "USER"});
  return process;
}

}  // namespace nccl_skew::plugin
