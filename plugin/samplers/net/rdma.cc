#include "samplers/net/rdma.h"

#include <strings.h>

#include <filesystem>

#include "nccl_skew/file.h"

namespace nccl_skew::plugin {

namespace fs = std::filesystem;

bool holds_an_rdma_device() {
  for (const std::string& descriptor : list_directory("/proc/self/fd")) {
    std::error_code error;
    if (fs::read_symlink("/proc/self/fd/" + descriptor, error).string().starts_with("/dev/infiniband/uverbs"))
      return true;
  }
  return false;
}

std::string active_rdma_device() {
  const fs::path devices = "/sys/class/infiniband";
  for (const std::string& device : list_directory(devices)) {
    for (const std::string& port : list_directory(devices / device / "ports")) {
      if (read_small_file(devices / device / "ports" / port / "state").ends_with(": ACTIVE")) return device;
    }
  }
  return {};
}

std::string unused_rdma_warning() {
  const std::string device = active_rdma_device();
  const bool forced = strcasecmp(environment("NCCL_NET").c_str(), "Socket") == 0;
  if (device.empty() || (!forced && holds_an_rdma_device())) return {};
  return "WARNING: THIS JOB IS NOT USING RDMA. " + device +
         " is active, but traffic between hosts goes over sockets or another network. Check NCCL_NET, "
         "NCCL_NET_PLUGIN, NCCL_SKEW_NET and NCCL_IB_DISABLE, and that a container has /dev/infiniband and libibverbs";
}

}  // namespace nccl_skew::plugin
