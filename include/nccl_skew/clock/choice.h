// Which PTP hardware clocks a host has, and which to try first.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew::clock {

struct PhcInfo {
  int index = -1;
  std::string device;  // such as /dev/ptp0
  std::string name;    // the driver's name for it
  // The RDMA devices, and the interfaces, that it stamps for. Physical ones come before bonds and VLANs.
  std::vector<std::string> rdma_devices;
  std::vector<std::string> interfaces;

  std::string nic() const {
    return !interfaces.empty() ? interfaces.front() : rdma_devices.empty() ? "" : rdma_devices.front();
  }
};

std::vector<PhcInfo> list_phcs();

// The PHC of a device path, an interface (also a bond or a VLAN) or an RDMA device.
std::optional<PhcInfo> find_phc(const std::string& name);

// Negative if it has none.
int phc_index_of_interface(const std::string& interface);

// The one whose link address ends so, and by preference one with a PHC. Empty if there is none.
std::string interface_with_address(const std::string& address);
// False if its driver says that it does not now.
bool may_stamp_in_hardware(const std::string& interface);

// The limit that the device itself states on its error, as AWS's ENA does. It is that of the latest reading.
std::optional<Nanos> own_error_bound(const PhcInfo& phc);

// Tells the choice that the job's traffic uses this interface or RDMA device. Any thread may call it; it takes a lock.
void note_nic_in_use(std::string_view name);
std::vector<std::string> nics_in_use();

// Likeliest to be disciplined first: the one that ptp4l steers, then those with a bound of their own. Then the nearest:
// those of the NICs in use, then by the PCI path that they share with the GPU.
void order_phcs(std::vector<PhcInfo>& phcs, int steered_index, const std::string& gpu_pci);

}  // namespace nccl_skew::clock
