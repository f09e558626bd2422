#include "nccl_skew/clock/choice.h"

#include <linux/ethtool.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"

namespace nccl_skew::clock {
namespace {

constexpr const char* kNet = "/sys/class/net/";
constexpr const char* kRdma = "/sys/class/infiniband/";
constexpr const char* kPtp = "/sys/class/ptp/";

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  return text.starts_with('-') ? std::nullopt : parse_number<Number>(text);
}

int index_named(std::string_view name) {
  return name.starts_with("ptp") ? number_in<int>(name.substr(3)).value_or(-1) : -1;
}

std::string resolved(const std::string& path) {
  char real[PATH_MAX];
  return realpath(path.c_str(), real) != nullptr ? real : "";
}

bool ask_driver(const std::string& interface, unsigned long question, void* answer) {
  const FileDescriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!control || interface.size() >= IFNAMSIZ) return false;
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(answer);
  return ioctl(control.get(), question, &request) == 0;
}

int index_by_ethtool(const std::string& interface) {
  ethtool_ts_info info{.cmd = ETHTOOL_GET_TS_INFO};
  return ask_driver(interface, SIOCETHTOOL, &info) ? info.phc_index : -1;
}

// Only a fallback: mlx5 registers a clock that its functions share without a parent device.
int index_by_parent(const std::string& folder) {
  const std::vector<std::string> names = list_directory(folder + "/device/ptp");
  return names.empty() ? -1 : index_named(names.front());
}

std::vector<std::string> lower_interfaces(const std::string& interface) {
  constexpr std::string_view kLower = "lower_";
  std::vector<std::string> lower;
  if (std::string active = read_small_file(kNet + interface + "/bonding/active_slave"); !active.empty())
    lower.push_back(std::move(active));
  for (const std::string& entry : list_directory(kNet + interface)) {
    if (entry.starts_with(kLower)) lower.push_back(entry.substr(kLower.size()));
  }
  return lower;
}

int index_of_interface(const std::string& interface, int depth = 0) {
  constexpr int kMaxNesting = 8;  // as in the kernel
  if (const int index = index_by_ethtool(interface); index >= 0 || depth == kMaxNesting) return index;
  for (const std::string& lower : lower_interfaces(interface)) {
    if (const int index = index_of_interface(lower, depth + 1); index >= 0) return index;
  }
  return index_by_parent(kNet + interface);
}

int index_of_rdma_device(const std::string& device) {
  std::vector<std::string> interfaces;
  for (const std::string& port : list_directory(kRdma + device + "/ports"))
    interfaces.push_back(
        read_small_file(std::string(kRdma).append(device).append("/ports/").append(port).append("/gid_attrs/ndevs/0")));
  for (std::string& own : list_directory(kRdma + device + "/device/net")) interfaces.push_back(std::move(own));
  for (const std::string& interface : interfaces) {
    if (const int index = interface.empty() ? -1 : index_of_interface(interface); index >= 0) return index;
  }
  return index_by_parent(kRdma + device);
}

PhcInfo describe(int index) {
  const std::string node = "ptp" + std::to_string(index);
  return {index, "/dev/" + node, read_small_file(kPtp + node + "/clock_name")};
}

std::string device_folder(const PhcInfo& phc) {
  if (!phc.interfaces.empty()) return kNet + phc.interfaces.front() + "/device";
  if (!phc.rdma_devices.empty()) return kRdma + phc.rdma_devices.front() + "/device";
  return kPtp + ("ptp" + std::to_string(phc.index)) + "/device";
}

std::ptrdiff_t shared_depth(const std::string& a, const std::string& b) {
  return std::count(a.begin(), std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first, '/');
}

struct InUse {
  std::mutex mutex;
  std::vector<std::string> names;
};

InUse& in_use() {
  static auto* const instance = new InUse;  // threads use it while the process exits
  return *instance;
}

}  // namespace

std::vector<PhcInfo> list_phcs() {
  std::map<int, PhcInfo> found;
  for (const std::string& name : list_directory(kPtp)) {
    if (const int index = index_named(name); index >= 0) found[index] = describe(index);
  }
  // ethtool takes the kernel's lock on all interfaces, so it is not asked on a host with nothing to find.
  if (found.empty()) return {};
  std::vector<std::string> interfaces = list_directory(kNet);
  std::stable_partition(interfaces.begin(), interfaces.end(),
                        [](const std::string& name) { return lower_interfaces(name).empty(); });
  for (const std::string& name : interfaces) {
    if (const auto phc = found.find(index_of_interface(name)); phc != found.end())
      phc->second.interfaces.push_back(name);
  }
  for (const std::string& name : list_directory(kRdma)) {
    if (const auto phc = found.find(index_of_rdma_device(name)); phc != found.end())
      phc->second.rdma_devices.push_back(name);
  }
  std::vector<PhcInfo> phcs;
  for (auto& [index, phc] : found) phcs.push_back(std::move(phc));
  return phcs;
}

std::optional<PhcInfo> find_phc(const std::string& name) {
  const bool path = name.find('/') != std::string::npos;
  const std::string real = path && !resolved(name).empty() ? resolved(name) : name;  // such as /dev/ptp_ena
  int index = path ? index_named(real.substr(real.rfind('/') + 1)) : index_of_interface(name);
  if (index < 0 && !path) index = index_of_rdma_device(name);
  if (index < 0 && !path) return std::nullopt;
  PhcInfo phc = describe(index);
  for (PhcInfo& listed : list_phcs()) {
    if (listed.index == index) phc = std::move(listed);
  }
  if (path) phc.device = name;
  return phc;
}

int phc_index_of_interface(const std::string& interface) { return index_of_interface(interface); }

// A bond's members share its address, and the bond knows which of them is active.
std::string interface_with_address(const std::string& address) {
  std::vector<std::string> names = list_directory(kNet);
  std::erase_if(names, [&](const std::string& name) {
    return address.empty() || !read_small_file(kNet + name + "/address").ends_with(address);
  });
  const auto merit = [](const std::string& name) {
    return std::pair(index_of_interface(name) >= 0, !read_small_file(kNet + name + "/bonding/active_slave").empty());
  };
  return names.empty() ? "" : *std::ranges::max_element(names, {}, merit);
}

bool may_stamp_in_hardware(const std::string& interface) {
  hwtstamp_config config{};
  return !ask_driver(interface, SIOCGHWTSTAMP, &config) || config.tx_type != HWTSTAMP_TX_OFF;
}

std::optional<Nanos> own_error_bound(const PhcInfo& phc) {
  return number_in<Nanos>(read_small_file(device_folder(phc) + "/phc_error_bound"));
}

void note_nic_in_use(std::string_view name) {
  constexpr std::size_t kMaxNames = 64;
  const std::lock_guard lock(in_use().mutex);
  auto& names = in_use().names;
  if (names.size() < kMaxNames && std::find(names.begin(), names.end(), name) == names.end()) names.emplace_back(name);
}

std::vector<std::string> nics_in_use() {
  const std::lock_guard lock(in_use().mutex);
  return in_use().names;
}

void order_phcs(std::vector<PhcInfo>& phcs, int steered_index, const std::string& gpu_pci) {
  std::string address = gpu_pci;
  for (char& c : address) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::string gpu = address.empty() ? "" : resolved("/sys/bus/pci/devices/" + address);
  const std::vector<std::string> used = nics_in_use();
  const auto any_used = [&](const std::vector<std::string>& names) {
    return std::find_first_of(names.begin(), names.end(), used.begin(), used.end()) != names.end();
  };
  std::map<int, std::tuple<bool, bool, bool, std::ptrdiff_t>> merit;
  for (const PhcInfo& phc : phcs) {
    merit[phc.index] = {phc.index == steered_index, own_error_bound(phc).has_value(),
                        any_used(phc.interfaces) || any_used(phc.rdma_devices),
                        shared_depth(gpu, resolved(device_folder(phc)))};
  }
  std::stable_sort(phcs.begin(), phcs.end(),
                   [&](const PhcInfo& a, const PhcInfo& b) { return merit[a.index] > merit[b.index]; });
}

}  // namespace nccl_skew::clock
