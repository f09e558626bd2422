// Whether a job could read a PHC, and what the time daemons say.

#include "doctor.h"
#include "nccl_skew/file.h"
#include "text/format.h"
#include "timesync/assess/assess.h"
#include "timesync/gather/gather.h"
#include "timesync/series/series.h"

namespace nccl_skew::doctor {
namespace {

using timesync::Watched;
using trace::PhcState;
using trace::SyncState;

constexpr const char* kFallback = " The system clock would stand in.";

Check check_phc(const Watched& watched) {
  const std::string setting = environment("NCCL_SKEW_PHC");
  if (setting == "off")
    return {"phc", Status::kNote, fmt::format("NCCL_SKEW_PHC is off.{}", kFallback), "Unset it to use a PHC."};
  if (watched.chosen) {
    const trace::SyncStatus& phc = watched.phcs[*watched.chosen];
    const std::string finding = fmt::format("Times would come from {}{}, read by the {} method.", phc.device,
                                            phc.nic.empty() ? "" : " of " + phc.nic, phc.method);
    if (phc.problem.empty()) return {"phc", Status::kOk, finding};
    return {"phc", Status::kWarning, fmt::format("{} But {}.", finding, phc.problem),
            "Run ptp4l on it, or unset NCCL_SKEW_PHC."};
  }
  if (watched.misnamed) {
    return {"phc", Status::kWarning, fmt::format("NCCL_SKEW_PHC={} names no device with a PHC.{}", setting, kFallback),
            "Unset it, or name one that `nccl-skew clock` lists."};
  }
  if (watched.phcs.empty()) {
    return {
        "phc", Status::kNote,
        fmt::format("There is no PTP hardware clock.{} Skew is still measured, and corrected for it.", kFallback),
        "If `ethtool -T INTERFACE` shows one on the host, pass its /dev/ptp device into the container. On AWS, load "
        "the ena driver with phc_enable=1."};
  }
  const trace::SyncStatus& phc = watched.phcs.front();
  const std::string finding =
      (phc.problem.empty() ? phc.device + " gave too few readings" : phc.problem) + "." + kFallback;
  if (phc.phc == PhcState::kForbidden) {
    return {"phc", Status::kWarning, finding,
            fmt::format("Reading is enough. Add the udev rule SUBSYSTEM==\"ptp\", MODE=\"0644\", and for Docker "
                        "`--device {0}:{0}:r`.",
                        phc.device)};
  }
  if (phc.phc == PhcState::kUndisciplined) {
    return {"phc", Status::kNote, finding,
            fmt::format("To use it, run `ptp4l -i {} -s` on a network that has a grandmaster.",
                        phc.nic.empty() ? "INTERFACE" : phc.nic)};
  }
  return {"phc", Status::kWarning, finding,
          "Look for the NIC's driver in `dmesg`, or name another clock in NCCL_SKEW_PHC."};
}

Check check_claim(const trace::SyncStatus& status, bool leads) {
  const bool ptp = status.daemon == "ptp4l";
  const std::string mend =
      ptp ? "`pmc -u -b 0 'GET PORT_DATA_SET'` should show SLAVE. Check the grandmaster, the domain and the switches."
          : "`chronyc sources` should mark one source with *. Check that its servers can be reached.";
  if (leads && status.state != SyncState::kLocked) {
    return {"sync", Status::kWarning, "ptp4l has made this host its own grandmaster, so it follows no other clock.",
            "Unless that is meant: " + mend};
  }
  if (status.state == SyncState::kHoldover)
    return {"sync", Status::kWarning, status.daemon + " is in holdover, so the clock is drifting.", mend};
  if (status.state != SyncState::kLocked)
    return {"sync", Status::kWarning, status.daemon + " is not locked to a source.", mend};
  Check check{"sync", Status::kOk,
              fmt::format("{} reports a lock{}, with an offset of {}{}.",
                          status.daemon == "device" ? status.device : status.daemon,
                          status.grandmaster.empty() ? "" : " to " + status.grandmaster,
                          timesync::format_offset(as_real(status.offset_ns)),
                          status.bound_ns >= 0 ? " and a bound of " + format_duration(status.bound_ns) : "")};
  // What each protocol holds on a sound network, with room to spare.
  if (std::abs(as_real(status.offset_ns)) >
      as_real(ptp && status.source == trace::ClockSource::kPhc ? 10 * kMicrosecond : 5 * kMillisecond)) {
    check.status = Status::kWarning;
    check.mend = "If it has just started, let it settle. `nccl-skew clock --duration 1m` shows whether it does.";
  }
  return check;
}

}  // namespace

void check_clocks(Checks& checks) {
  const std::atomic<bool> never{false};
  const Watched watched = timesync::watch_machine(0, false, never);
  checks.push_back(check_phc(watched));
  const std::size_t before = checks.size();
  if (watched.ptp4l) checks.push_back(check_claim(watched.ptp4l->status, watched.ptp4l->leads));
  if (watched.chrony) checks.push_back(check_claim(watched.chrony->status, false));
  if (watched.chosen && watched.phcs[*watched.chosen].daemon == "device")
    checks.push_back(check_claim(watched.phcs[*watched.chosen], false));
  if (checks.size() > before) return;
  checks.push_back(
      {"sync", Status::kNote,
       "Neither ptp4l nor chronyd answers, so the report will have no claim to set beside what it measures.",
       "If one runs, make its socket visible here (ptp4l's read-only one is /var/run/ptp4lro or /var/run/ptp/ptp4lro), "
       "or name it in NCCL_SKEW_PTP4L or NCCL_SKEW_CHRONY."});
}

}  // namespace nccl_skew::doctor
