// A running ptp4l's or synce4l's settings, from its command line and its file. Neither tells them over its socket.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nccl_skew/clock/daemon.h"

namespace nccl_skew::timesync {

struct DaemonSettings {
  std::map<std::string, std::map<std::string, std::string>> sections;
  std::string folder;  // that it runs in

  // A port's own, or else the global one.
  std::string value(const std::string& name, const std::string& section = "global") const;
};

// Only root's processes count, and this user's. Of several, the one whose setting `socket_name` is `socket`.
std::optional<DaemonSettings> settings_of(std::string_view program, const std::string& socket_name,
                                          const std::string& socket);

// It adds the TLV that a ptp4l with a global `spp` asks of its clients too. Only SHA256 keys will do.
clock::Ptp4lWatch::Signer signer_for(const DaemonSettings& ptp4l);

}  // namespace nccl_skew::timesync
