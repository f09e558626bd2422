#include "samplers/hardware/sensors.h"

#include <cstdio>
#include <utility>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"

namespace nccl_skew::plugin {
namespace {

// InfiniBand's standard counters, and those of the mlx5 and EFA drivers. A port has some of them.
constexpr const char* kCounters[] = {"counters/symbol_error",
                                     "counters/link_downed",
                                     "counters/link_error_recovery",
                                     "counters/port_rcv_errors",
                                     "counters/port_xmit_discards",
                                     "counters/port_xmit_wait",
                                     "hw_counters/local_ack_timeout_err",
                                     "hw_counters/packet_seq_err",
                                     "hw_counters/out_of_sequence",
                                     "hw_counters/out_of_buffer",
                                     "hw_counters/roce_adp_retrans",
                                     "hw_counters/np_ecn_marked_roce_packets",
                                     "hw_counters/rp_cnp_handled",
                                     "hw_counters/rx_drops",
                                     "hw_counters/retrans_timeout_events"};

// Part of a library's path, and its common name.
constexpr std::pair<const char*, const char*> kBypasses[] = {{"/nvshmem_transport_", "NVSHMEM"},
                                                             {"/nvshmem_bootstrap_", "NVSHMEM"},
                                                             {"/deep_ep_cpp", "DeepEP"},
                                                             {"/libmscclpp", "MSCCL++"},
                                                             {"/libpplx_kernels", "pplx-kernels"},
                                                             {"/libnixl", "NIXL"},
                                                             {"/vllm/_C.", "vLLM"},
                                                             {"/sgl_kernel/", "SGLang"}};

std::optional<std::uint64_t> leading_number(std::string_view text) { return take_number<std::uint64_t>(text); }

std::optional<std::uint64_t> statistic(const std::string& lines, const std::string& name) {
  const std::size_t at = ("\n" + lines).find("\n" + name + " ");
  return at == std::string::npos ? std::nullopt : leading_number(std::string_view(lines).substr(at + name.size() + 1));
}

void for_each_line(const char* path, const auto& take) {
  FILE* file = std::fopen(path, "re");
  if (file == nullptr) return;
  for (char line[4096]; std::fgets(line, sizeof line, file) != nullptr;) {
    const std::string_view text = line;
    take(text.substr(0, text.find('\n')));
  }
  std::fclose(file);
}

// "4: ACTIVE" and "400 Gb/sec (4X NDR)" give "ACTIVE at 400 Gb/sec (4X NDR)".
std::string state_of(const std::string& folder) {
  const std::string state = read_small_file(folder + "state");
  const std::string rate = read_small_file(folder + "rate");
  if (state.empty()) return {};
  return (state.substr(state.find(' ') + 1) + (rate.empty() ? "" : " at " + rate)).substr(0, 80);
}

}  // namespace

CpuQuota::CpuQuota() {
  for_each_line("/proc/self/cgroup", [&](std::string_view line) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) return;
    const std::string controllers = "," + std::string(line.substr(first + 1, second - first - 1)) + ",";
    const bool unified = controllers == ",,";
    if (!unified && controllers.find(",cpu,") == std::string::npos) return;
    // In a container the path may be the host's, while its own cgroup is mounted as the root.
    for (std::string path = std::string(line.substr(second + 1)) + "/"; folder_.empty() && path.starts_with('/');) {
      path.resize(path.rfind('/'));
      const std::string folder = (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + path;
      if (leading_number(read_small_file(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us")))) folder_ = folder;
    }
  });
}

std::optional<trace::CpuThrottling> CpuQuota::sample() {
  const std::string lines = read_small_file(folder_ + "/cpu.stat");
  const auto periods = statistic(lines, "nr_throttled");
  if (!periods) return std::nullopt;
  const std::uint64_t time =
      statistic(lines, "throttled_time").value_or(statistic(lines, "throttled_usec").value_or(0) * 1000);
  const trace::CpuThrottling now{raw_now(), *periods, static_cast<Nanos>(time)};
  const auto before = std::exchange(last_, now);
  if (!before || now.periods <= before->periods) return std::nullopt;
  return trace::CpuThrottling{now.at, now.periods - before->periods,
                              wrapping_sub(now.throttled_ns, before->throttled_ns)};
}

std::vector<RdmaPorts::Port> RdmaPorts::find() {
  constexpr std::size_t kMaxPorts = 64;
  const std::string root = "/sys/class/infiniband/";
  std::vector<Port> ports;
  for (const std::string& device : list_directory(root)) {
    const std::string folder = root + device + "/ports/";
    for (const std::string& number : list_directory(folder)) {
      if (ports.size() == kMaxPorts) return ports;
      Port& port = ports.emplace_back(Port{(device + ":").append(number), folder + number + "/"});
      port.state = state_of(port.folder);
      for (const char* counter : kCounters) {
        if (const auto value = leading_number(read_small_file(port.folder + counter))) port.counters[counter] = *value;
      }
    }
  }
  return ports;
}

std::vector<trace::PortChange> RdmaPorts::sample() {
  std::vector<trace::PortChange> changes;
  if (!ports_) {
    ports_ = find();
    return changes;
  }
  for (Port& port : *ports_) {
    trace::PortChange change{raw_now(), port.name};
    if (const std::string state = state_of(port.folder); !state.empty() && state != port.state)
      change.state = port.state = state;
    for (auto& [path, last] : port.counters) {
      const std::uint64_t value = leading_number(read_small_file(port.folder + path)).value_or(last);
      // A counter that fell was cleared or has wrapped, by an amount that is unknown.
      if (value > last) change.counters.push_back({path.substr(path.find('/') + 1), value - last});
      last = value;
    }
    if (!change.state.empty() || !change.counters.empty()) changes.push_back(std::move(change));
  }
  return changes;
}

// The loader's own list is behind a lock, which a fork could leave held in the child.
std::set<std::string> find_bypasses() {
  std::set<std::string> found;
  bool nvshmem = false;
  bool torch_links_it = false;
  for_each_line("/proc/self/maps", [&](std::string_view line) {
    const auto has = [&](const char* part) { return line.find(part) != std::string_view::npos; };
    if (!has(".so")) return;
    for (const auto& [part, name] : kBypasses) {
      if (has(part)) found.insert(name);
    }
    nvshmem = nvshmem || has("/libnvshmem");
    torch_links_it = torch_links_it || has("/libtorch_nvshmem");
  });
  // PyTorch loads NVSHMEM into every job. There it counts only once it has loaded a module of its own.
  if (nvshmem && !torch_links_it) found.insert("NVSHMEM");
  return found;
}

}  // namespace nccl_skew::plugin
