#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "local_socket.h"
#include "nccl_skew/clock/daemon.h"

namespace nccl_skew::clock {
namespace {

constexpr std::uint16_t kUsualPort = 323;
constexpr const char* kUsualPath = "/var/run/chrony/chronyd.sock";  // for root and chrony's own user only

std::optional<ChronyTracking> track(LocalSocket&& socket) {
  const RawTime deadline = raw_now() + 200 * kMillisecond;
  const auto sequence = static_cast<std::uint32_t>(deadline.ns);
  const auto bytes = socket.send(chrony_question(sequence), deadline) ? socket.receive(deadline) : std::nullopt;
  return bytes ? read_chrony_reply(*bytes, sequence) : std::nullopt;
}

// The kernel's table has a socket with local port 323 and no peer.
bool usual_port_is_bound() { return read_small_file("/proc/net/udp").find(":0143 00000000:0000") != std::string::npos; }

std::optional<ChronyTracking> track(const std::string& setting) {
  std::uint16_t port = 0;
  const char* end = setting.data() + setting.size();
  if (std::from_chars(setting.data(), end, port).ptr == end && port != 0) return track(LocalSocket(port));
  if (setting.empty() && usual_port_is_bound()) return track(LocalSocket(kUsualPort));
  const std::string path = setting.empty() ? kUsualPath : setting;
  if (access(path.c_str(), W_OK) != 0) return std::nullopt;
  return track(LocalSocket(path, LocalSocket::Return::kFileBeside));
}

}  // namespace

std::string ChronyWatch::environment_setting() { return environment("NCCL_SKEW_CHRONY"); }

std::optional<bool> ChronyWatch::is_authenticated(const Claim& claim) const {
  const std::string path = setting_.find('/') != std::string::npos ? setting_ : kUsualPath;
  if (claim.ntp_address.empty() || access(path.c_str(), W_OK) != 0) return std::nullopt;
  LocalSocket socket(path, LocalSocket::Return::kFileBeside);
  const RawTime deadline = raw_now() + 200 * kMillisecond;
  const auto sequence = static_cast<std::uint32_t>(deadline.ns);
  const auto bytes =
      socket.send(chrony_question(sequence, claim.ntp_address), deadline) ? socket.receive(deadline) : std::nullopt;
  return bytes ? read_chrony_authentication(*bytes, sequence) : std::nullopt;
}

std::optional<Claim> ChronyWatch::ask() {
  const auto tracking = setting_ == "off" ? std::nullopt : track(setting_);
  if (!tracking) return std::nullopt;
  // chronyd goes on naming a source that has gone silent. Eight missed polls make it unreachable.
  const Nanos age = system_now() - tracking->offset - tracking->updated;
  const bool stale = age > std::max(5 * kSecond, 8 * tracking->update_interval) && tracking->update_interval > 0;
  using enum trace::SyncState;
  const trace::SyncState state = tracking->synchronised ? (stale ? kHoldover : kLocked)
                                 : was_locked_          ? kHoldover
                                                        : kUnlocked;
  was_locked_ = was_locked_ || tracking->synchronised;
  const Nanos bound = std::abs(tracking->offset) + tracking->root_dispersion + tracking->root_delay / 2;
  return Claim{.status = {.at = raw_now(),
                          .daemon = "chronyd",
                          .state = state,
                          .timescale = trace::Timescale::kUtc,
                          .offset_ns = tracking->offset,
                          .path_delay_ns = tracking->root_delay / 2,
                          .bound_ns = tracking->synchronised ? std::max<Nanos>(bound, 0) : -1,
                          .grandmaster = tracking->synchronised ? tracking->source : ""},
               .measures = state == kLocked,
               .ntp_address = tracking->address};
}

}  // namespace nccl_skew::clock
