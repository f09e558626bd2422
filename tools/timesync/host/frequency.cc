#include "frequency.h"

#include <linux/genetlink.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <map>

#include "nccl_skew/netlink.h"
#include "nccl_skew/number.h"
#include "timesync/synce/synce.h"

namespace nccl_skew::timesync {

// Both ways, a message is fields of a 16-bit type and length.
std::string ask_quality_level(const DaemonSettings& synce4l) {
  enum : std::uint16_t { kDevice = 1, kLevel = 4, kEnhancedLevel = 5, kEnd = 8 };
  const auto section =
      std::ranges::find_if(synce4l.sections, [](const auto& one) { return one.first.starts_with('<'); });
  const std::string path =
      synce4l.value("smc_socket_path").empty() ? "/run/synce4l_socket" : synce4l.value("smc_socket_path");
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const FileDescriptor socket = impatient_socket(AF_UNIX, SOCK_STREAM, 0);
  if (section == synce4l.sections.end() ||
      connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return "";
  const std::string device = section->first.substr(1, section->first.size() - 2);
  const auto field = [](std::uint16_t type, const std::string& value = "") {
    return native_bytes(type, static_cast<std::uint16_t>(value.size())) + value;
  };
  const std::string answer =
      exchange_on(socket, field(kDevice, device) + field(kLevel) + field(kEnhancedLevel) + field(kEnd));
  std::map<int, int> values;
  for (std::size_t at = 0; at + 4 < answer.size(); at += 4U + native_at<std::uint16_t>(answer, at + 2))
    values[native_at<std::uint16_t>(answer, at)] = native_at<std::uint8_t>(answer, at + 4);
  return values.contains(kLevel) ? std::string(level_of(values[kLevel], values[kEnhancedLevel])) : "";
}

std::optional<Dpll> read_dpll_dump(std::string_view bytes) {
  enum { kLockStatus = 7, kTemperature = 8, kType = 9 };
  constexpr std::uint32_t kEthernetClock = 2;
  std::optional<Dpll> worst;
  for (const netlink::Attributes device : netlink::messages(bytes, GENL_HDRLEN)) {
    const auto status = device.number<std::uint32_t>(kLockStatus);
    if (device.number<std::uint32_t>(kType) != kEthernetClock || status < 1 || status > 4) continue;
    const std::string state = status == 1 ? "unlocked" : status == 4 ? "holdover" : "locked";
    // A NIC that is not used for SyncE is unlocked, and does not count beside one that is.
    if (worst && (state == "unlocked" || worst->state == "holdover")) continue;
    worst = {state, device.has(kTemperature) ? std::optional(device.number<std::int32_t>(kTemperature)) : std::nullopt};
  }
  return worst;
}

std::optional<Dpll> ask_dpll() {
  constexpr std::uint8_t kGetDevices = 2;
  const std::string answer = netlink::ask(NETLINK_GENERIC, GENL_ID_CTRL, 0,
                                          native_bytes(genlmsghdr{CTRL_CMD_GETFAMILY, 1}) +
                                              netlink::attribute(CTRL_ATTR_FAMILY_NAME, std::to_array("dpll")));
  const std::vector<netlink::Attributes> families = netlink::messages(answer, GENL_HDRLEN);
  if (families.empty()) return std::nullopt;
  return read_dpll_dump(netlink::ask(NETLINK_GENERIC, families[0].number<std::uint16_t>(CTRL_ATTR_FAMILY_ID),
                                     NLM_F_DUMP, native_bytes(genlmsghdr{kGetDevices, 1})));
}

std::optional<std::int64_t> temperature_of(const std::string& interface) {
  const std::string folder = "/sys/class/net/" + interface + "/device/hwmon/";
  const std::vector<std::string> sensors = interface.empty() ? std::vector<std::string>() : list_directory(folder);
  return sensors.empty() ? std::nullopt
                         : parse_number<std::int64_t>(read_small_file(folder + sensors.front() + "/temp1_input"));
}

}  // namespace nccl_skew::timesync
