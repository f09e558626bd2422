#include "frequency.h"

#include <linux/genetlink.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "timesync/synce/synce.h"

namespace nccl_skew::timesync {

namespace {

template <class Number>
Number native_at(std::string_view bytes, std::size_t offset) {
  Number value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <class... Parts>
std::string native_bytes(const Parts&... parts) {
  return (std::string(reinterpret_cast<const char*>(&parts), sizeof parts) + ...);
}

FileDescriptor impatient_socket(int family, int type, int protocol) {
  FileDescriptor made(socket(family, type | SOCK_CLOEXEC, protocol));
  const timeval patience{.tv_usec = 200'000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(made.get(), SOL_SOCKET, option, &patience, sizeof patience);
  return made;
}

std::string exchange_on(const FileDescriptor& socket, const std::string& question) {
  std::string answer(32768, '\0');
  const bool sent = send(socket.get(), question.data(), question.size(), MSG_NOSIGNAL) == std::ssize(question);
  answer.resize(
      sent ? static_cast<std::size_t>(std::max<ssize_t>(recv(socket.get(), answer.data(), answer.size(), 0), 0)) : 0);
  return answer;
}

// The attributes of each message, by their types.
std::vector<std::map<int, std::string_view>> netlink_messages(std::string_view bytes) {
  std::vector<std::map<int, std::string_view>> messages;
  for (std::size_t size = 0; (size = native_at<std::uint32_t>(bytes, 0)) >= NLMSG_HDRLEN + GENL_HDRLEN &&
                             size <= bytes.size() && native_at<std::uint16_t>(bytes, 4) >= NLMSG_MIN_TYPE;
       bytes.remove_prefix(std::min((size + 3) / 4 * 4, bytes.size()))) {
    auto& attributes = messages.emplace_back();
    for (std::size_t at = NLMSG_HDRLEN + GENL_HDRLEN, length = 0;
         (length = native_at<std::uint16_t>(bytes, at)) >= 4 && at + length <= size; at += (length + 3) / 4 * 4)
      attributes[native_at<std::uint16_t>(bytes, at + 2)] = bytes.substr(at + 4, length - 4);
  }
  return messages;
}

std::string netlink_question(std::uint16_t family, int flags, std::uint8_t command, const std::string& attributes) {
  return native_bytes(nlmsghdr{static_cast<std::uint32_t>(NLMSG_HDRLEN + GENL_HDRLEN + attributes.size()), family,
                               static_cast<std::uint16_t>(NLM_F_REQUEST | flags)},
                      genlmsghdr{command, 1}) +
         attributes;
}

}  // namespace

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
  for (auto& attributes : netlink_messages(bytes)) {
    const auto status = native_at<std::uint32_t>(attributes[kLockStatus], 0);
    if (native_at<std::uint32_t>(attributes[kType], 0) != kEthernetClock || status < 1 || status > 4) continue;
    const std::string state = status == 1 ? "unlocked" : status == 4 ? "holdover" : "locked";
    // A NIC that is not used for SyncE is unlocked, and does not count beside one that is.
    if (worst && (state == "unlocked" || worst->state == "holdover")) continue;
    worst = {state, attributes.contains(kTemperature)
                        ? std::optional(native_at<std::int32_t>(attributes[kTemperature], 0))
                        : std::nullopt};
  }
  return worst;
}

std::optional<Dpll> ask_dpll() {
  constexpr std::uint8_t kGetDevices = 2;
  const FileDescriptor socket = impatient_socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);
  const std::string name = native_bytes(nlattr{9, CTRL_ATTR_FAMILY_NAME}) + std::string("dpll\0\0\0\0", 8);
  const std::string answer = exchange_on(socket, netlink_question(GENL_ID_CTRL, 0, CTRL_CMD_GETFAMILY, name));
  auto families = netlink_messages(answer);
  if (families.empty()) return std::nullopt;
  return read_dpll_dump(exchange_on(
      socket,
      netlink_question(native_at<std::uint16_t>(families[0][CTRL_ATTR_FAMILY_ID], 0), NLM_F_DUMP, kGetDevices, "")));
}

std::optional<std::int64_t> temperature_of(const std::string& interface) {
  const std::string folder = "/sys/class/net/" + interface + "/device/hwmon/";
  const std::vector<std::string> sensors = interface.empty() ? std::vector<std::string>() : list_directory(folder);
  return sensors.empty() ? std::nullopt
                         : parse_number<std::int64_t>(read_small_file(folder + sensors.front() + "/temp1_input"));
}

}  // namespace nccl_skew::timesync
