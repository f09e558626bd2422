// What this host's NIC knows of its frequency: synce4l's quality level, and the kernel's DPLL.
#pragma once

#include "daemon_settings.h"

namespace nccl_skew::timesync {

// That of the source that its first device follows. Empty if it does not answer.
std::string ask_quality_level(const DaemonSettings& synce4l);

struct Dpll {
  std::string state;  // unlocked, locked or holdover
  std::optional<std::int64_t> millicelsius;
};
// The worst Ethernet equipment clock's, from the bytes of a netlink dump. Nothing if it lists none.
std::optional<Dpll> read_dpll_dump(std::string_view bytes);
// It needs Linux 6.7 and CAP_NET_ADMIN.
std::optional<Dpll> ask_dpll();

std::optional<std::int64_t> temperature_of(const std::string& interface);

}  // namespace nccl_skew::timesync
