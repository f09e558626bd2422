#include <unistd.h>

#include <algorithm>

#include "local_socket.h"
#include "nccl_skew/clock/choice.h"
#include "nccl_skew/clock/daemon.h"

namespace nccl_skew::clock {
namespace {

using trace::SyncState;

constexpr Nanos kPatience = 200 * kMillisecond;
constexpr Nanos kSearchInterval = 30 * kSecond;

LocalSocket connect(const std::string& path, bool abstract) {
  return {path, abstract ? LocalSocket::Return::kAbstract : LocalSocket::Return::kFileBeside};
}

// Refusals count as replies.
bool get(LocalSocket& socket, const Ptp4lWatch::Signer& sign, PtpDomain domain, PtpDataSet set, int replies,
         PtpFacts& facts, RawTime deadline) {
  if (!socket.send(sign(ptp_question(domain, set)), deadline)) return false;
  while (replies > 0) {
    const auto bytes = socket.receive(deadline);
    if (!bytes) return false;
    if (read_ptp_reply(*bytes, facts) == set) --replies;
  }
  return true;
}

// ptp4l is silent to the wrong domain, so each is tried. Most sites use the first.
std::optional<PtpDomain> find_domain(LocalSocket& socket, const Ptp4lWatch::Signer& sign) {
  constexpr int kDomains = 128;  // the rest are reserved
  PtpFacts facts;
  if (get(socket, sign, {}, PtpDataSet::kDefault, 1, facts, raw_now() + kPatience / 4)) return PtpDomain{};
  const RawTime deadline = raw_now() + kPatience;
  for (int i = 1; i < 2 * kDomains; ++i) {
    const PtpDomain domain{static_cast<std::uint8_t>(i % kDomains), static_cast<std::uint8_t>(i / kDomains)};
    if (!socket.send(sign(ptp_question(domain, PtpDataSet::kDefault)), deadline)) break;
  }
  const auto bytes = socket.receive(deadline + kPatience / 4);
  return bytes && read_ptp_reply(*bytes, facts) ? std::optional(facts.domain) : std::nullopt;
}

// ptp4l makes its identity from the address of its first interface. A container may see no such interface, and then
// only a host's one PHC is sure.
PtpPort infer_port(const std::string& address) {
  PtpPort port{.interface = interface_with_address(address)};
  if (port.interface.empty()) {
    if (const std::vector<PhcInfo> phcs = list_phcs(); phcs.size() == 1) port.phc_index = phcs.front().index;
    return port;
  }
  port.phc_index = phc_index_of_interface(port.interface);
  port.hardware_stamps = port.phc_index >= 0 && may_stamp_in_hardware(port.interface);
  return port;
}

// IEEE 1588's class 7, and those of ITU-T G.8275.1.
bool in_holdover(int clock_class) {
  return clock_class == 7 || clock_class == 135 || clock_class == 140 || clock_class == 150 || clock_class == 160;
}

}  // namespace

std::string Ptp4lWatch::environment_setting() { return environment("NCCL_SKEW_PTP4L"); }

std::optional<Ptp4lWatch::Route> Ptp4lWatch::search() const {
  // The read-only sockets, from linuxptp 4.0 on, are open to all users but do not name the interface or its PHC.
  std::vector<std::string> paths{"/var/run/ptp/ptp4l", "/var/run/ptp4l", "/var/run/ptp/ptp4lro", "/var/run/ptp4lro"};
  if (!setting_.empty()) paths = {setting_};
  for (const std::string& path : paths) {
    if (access(path.c_str(), W_OK) != 0) continue;
    for (const bool abstract : {true, false}) {
      LocalSocket socket = connect(path, abstract);
      if (const auto domain = find_domain(socket, signer_)) return Route{path, abstract, *domain};
    }
  }
  return std::nullopt;
}

std::optional<Claim> Ptp4lWatch::ask() {
  if (setting_ == "off") return std::nullopt;
  const bool due = !searched_ || raw_now() - searched_ >= kSearchInterval;
  if (!route_ && due) {
    searched_ = raw_now();
    route_ = search();
  }
  if (!route_) return std::nullopt;

  LocalSocket socket = connect(route_->path, route_->abstract);
  const RawTime deadline = raw_now() + kPatience;
  PtpFacts facts;
  const auto have = [&](PtpDataSet set, int replies = 1) {
    return get(socket, signer_, route_->domain, set, replies, facts, deadline);
  };
  using enum PtpDataSet;
  if (!(have(kDefault) && have(kTimeStatus) && have(kCurrent) && have(kParent) && have(kTimeProperties) &&
        have(kPort, facts.port_count) && facts.has_time_status)) {
    if (due) route_.reset();  // it may have restarted with other settings
    return std::nullopt;
  }
  // Releases differ in whether they answer these, and in how often they refuse.
  const auto refused = [&] {
    return std::none_of(facts.ports.begin(), facts.ports.end(),
                        [](const PtpPort& p) { return p.hardware_stamps.has_value(); });
  };
  if (have(kPortProperties) && !refused()) {
    for (int more = facts.port_count - 1; more > 0; --more) {
      if (const auto bytes = socket.receive(deadline)) read_ptp_reply(*bytes, facts);
    }
  }
  have(kPortHardwareClock);
  if (refused()) {
    if (!inferred_ || inferred_->first != facts.address) inferred_ = {facts.address, infer_port(facts.address)};
    for (PtpPort& port : facts.ports) {
      const PtpPort& guess = inferred_->second;
      port.interface = guess.interface;
      port.hardware_stamps = guess.hardware_stamps;
      port.phc_index = std::max(port.phc_index, guess.phc_index);
    }
  }
  return interpret(facts);
}

std::optional<std::uint64_t> Ptp4lWatch::count_announcements(int ports) const {
  if (!route_) return std::nullopt;
  LocalSocket socket = connect(route_->path, route_->abstract);
  PtpFacts facts;
  return get(socket, signer_, route_->domain, PtpDataSet::kPortCounts, ports, facts, raw_now() + kPatience)
             ? std::optional(facts.announcements)
             : std::nullopt;
}

Claim Ptp4lWatch::interpret(const PtpFacts& facts) {
  const RawTime now = raw_now();
  const auto in_state = [&](int state) {
    return std::find_if(facts.ports.begin(), facts.ports.end(), [&](const PtpPort& p) { return p.state == state; });
  };
  const auto locked_port = in_state(PtpPort::kFollower);
  const auto follower = locked_port != facts.ports.end() ? locked_port : in_state(PtpPort::kUncalibrated);
  const PtpPort port = follower != facts.ports.end() ? *follower
                       : facts.ports.empty()         ? PtpPort{}
                                                     : facts.ports.front();
  if (std::exchange(ingress_, facts.ingress) != facts.ingress) ingress_changed_ = now;
  // The offset stays at its last value when Sync messages stop.
  const Nanos sync_interval = (kSecond >> 8) << (8 + std::clamp(port.log_sync_interval, -8, 8));
  const bool fresh = facts.ingress != 0 && now - ingress_changed_ <= std::max(2 * kSecond, 4 * sync_interval);

  Claim claim{.leads = !facts.follows && in_state(PtpPort::kMaster) != facts.ports.end(),
              .measures = follower != facts.ports.end() && facts.follows && fresh,
              .ptp = facts};
  const bool locked = claim.leads ? facts.grandmaster_class <= 6 : claim.measures && follower == locked_port;
  const bool holds = locked ? in_holdover(facts.grandmaster_class) : was_locked_;
  was_locked_ = was_locked_ || locked;
  const bool hardware = port.hardware_stamps.value_or(true);
  claim.status = {.at = now,
                  .source = hardware ? trace::ClockSource::kPhc : trace::ClockSource::kSystem,
                  .daemon = "ptp4l",
                  .state = holds    ? SyncState::kHoldover
                           : locked ? SyncState::kLocked
                                    : SyncState::kUnlocked,
                  .timescale = !hardware             ? trace::Timescale::kUtc
                               : facts.ptp_timescale ? trace::Timescale::kTai
                                                     : trace::Timescale::kUnknown,
                  .offset_ns = facts.offset,
                  .path_delay_ns = port.peer_delay.value_or(facts.path_delay),
                  .grandmaster = facts.follows || claim.leads ? facts.grandmaster : "",
                  .nic = port.interface};
  if (!hardware) return claim;
  claim.phc_index = port.phc_index;
  for (const PtpPort& other : facts.ports) {
    if (claim.phc_index < 0 && port.interface.empty()) claim.phc_index = other.phc_index;
  }
  if (claim.phc_index < 0 && !port.interface.empty()) claim.phc_index = phc_index_of_interface(port.interface);
  return claim;
}

}  // namespace nccl_skew::clock
