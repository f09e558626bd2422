#include "nccl_skew/clock/daemon_messages.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>

namespace nccl_skew::clock {
namespace {

// Both protocols are big-endian. Callers check the length.
std::uint64_t number_at(std::string_view bytes, std::size_t offset, std::size_t size) {
  std::uint64_t value = 0;
  for (const char byte : bytes.substr(offset, size)) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

void put_number(std::string& bytes, std::size_t offset, std::size_t size, std::uint64_t value) {
  for (std::size_t i = size; i-- > 0; value >>= 8) bytes[offset + i] = static_cast<char>(value);
}

constexpr unsigned kPtpManagement = 0xd;
constexpr std::size_t kPtpAction = 46;
constexpr std::size_t kPtpTlv = 48;
constexpr std::size_t kPtpData = 54;

// As linuxptp prints it: 001122.fffe.334455
std::string clock_identity(std::string_view bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i == 3 || i == 5) text += '.';
    for (const int shift : {4, 0}) text += "0123456789abcdef"[static_cast<unsigned char>(bytes[i]) >> shift & 15];
  }
  return text;
}

// As sysfs prints it. An Ethernet address has ff fe put in its middle, and an InfiniBand port's GUID is taken whole.
std::string link_address(std::string_view identity) {
  std::string digits = clock_identity(identity);
  if (digits.compare(6, 6, ".fffe.") == 0) digits.erase(6, 6);
  std::erase(digits, '.');
  for (std::size_t at = 2; at < digits.size(); at += 3) digits.insert(at, 1, ':');
  return digits;
}

bool read_port_data(PtpDataSet set, std::string_view data, PtpFacts& facts) {
  if (data.size() < (set == PtpDataSet::kPort ? 26 : set == PtpDataSet::kPortProperties ? 13 : 14)) return false;
  const auto number = static_cast<int>(number_at(data, 8, 2));
  auto port =
      std::find_if(facts.ports.begin(), facts.ports.end(), [&](const PtpPort& p) { return p.number == number; });
  if (port == facts.ports.end()) {
    if (facts.ports.size() == PtpFacts::kMaxPorts) return false;
    port = facts.ports.insert(port, {number});
  }
  if (set == PtpDataSet::kPort) {
    port->state = static_cast<int>(number_at(data, 10, 1));
    port->log_sync_interval = static_cast<int>(number_at(data, 22, 1) ^ 128) - 128;
    constexpr std::uint64_t kPeerToPeer = 2;
    if (number_at(data, 23, 1) == kPeerToPeer) port->peer_delay = static_cast<Nanos>(number_at(data, 12, 8)) / 65536;
  } else if (set == PtpDataSet::kPortProperties) {
    port->hardware_stamps = data[11] != 0;
    port->interface = data.substr(13, number_at(data, 12, 1));
  } else {
    port->phc_index = static_cast<std::int32_t>(number_at(data, 10, 4));
  }
  return true;
}

bool read_data(PtpDataSet set, std::string_view data, PtpFacts& facts) {
  switch (set) {
    case PtpDataSet::kDefault:
      if (data.size() < 20) return false;
      facts.port_count = static_cast<int>(std::min<std::uint64_t>(number_at(data, 2, 2), PtpFacts::kMaxPorts));
      facts.address = link_address(data.substr(10, 8));
      return true;
    case PtpDataSet::kCurrent:
      if (data.size() < 18) return false;
      facts.steps_removed = static_cast<int>(number_at(data, 0, 2));
      facts.path_delay = static_cast<Nanos>(number_at(data, 10, 8)) / 65536;
      return true;
    case PtpDataSet::kParent:
      if (data.size() < 32) return false;
      facts.grandmaster_class = static_cast<int>(number_at(data, 19, 1));
      return true;
    case PtpDataSet::kTimeProperties:
      if (data.size() < 4) return false;
      facts.utc_offset = static_cast<std::int16_t>(number_at(data, 0, 2));
      facts.ptp_timescale = (data[2] & 8) != 0;
      facts.traceable = (data[2] & 16) != 0;
      facts.time_source = static_cast<int>(number_at(data, 3, 1));
      return true;
    case PtpDataSet::kPortCounts:
      // By type of message, and little-endian unlike the rest.
      if (data.size() < 138) return false;
      facts.announcements += __builtin_bswap64(number_at(data, 10 + 8 * 0xb, 8));
      return true;
    case PtpDataSet::kTimeStatus:
      if (data.size() < 50) return false;
      facts.has_time_status = true;
      facts.offset = static_cast<Nanos>(number_at(data, 0, 8));
      facts.ingress = static_cast<Nanos>(number_at(data, 8, 8));
      facts.follows = number_at(data, 38, 4) != 0;
      facts.grandmaster = clock_identity(data.substr(42, 8));
      return true;
    case PtpDataSet::kPort:
    case PtpDataSet::kPortProperties:
    case PtpDataSet::kPortHardwareClock:
      return read_port_data(set, data, facts);
  }
  return false;
}

constexpr unsigned kChronyVersion = 6;
constexpr unsigned kChronyTracking = 33;
constexpr unsigned kChronyAuthentication = 67;
constexpr std::size_t kChronyReplySize = 104;  // a question must be as long, so that it cannot amplify

// Seconds, as a signed 7-bit exponent and a signed 25-bit coefficient.
Nanos chrony_seconds(std::string_view bytes, std::size_t offset) {
  const auto word = static_cast<std::uint32_t>(number_at(bytes, offset, 4));
  const int exponent = static_cast<std::int32_t>(word) >> 25;
  const int coefficient = static_cast<std::int32_t>(word << 7) >> 7;
  // Without ldexp and llround, for which the plugin would need libm.
  const auto power = std::bit_cast<double>(static_cast<std::uint64_t>(1023 + exponent - 25) << 52);
  const double nanoseconds = std::clamp(coefficient * power * 1e9, -0x1p58, 0x1p58);
  return static_cast<Nanos>(nanoseconds + (nanoseconds < 0 ? -0.5 : 0.5));
}

// An address, else the four letters of a reference clock.
std::string chrony_source(std::string_view bytes) {
  const std::uint64_t family = number_at(bytes, 48, 2);
  char text[INET6_ADDRSTRLEN] = {};
  if (family == 1 || family == 2) {
    inet_ntop(family == 1 ? AF_INET : AF_INET6, bytes.data() + 32, text, sizeof text);
    return text;
  }
  std::string name(bytes.substr(28, 4));
  std::erase_if(name, [](unsigned char c) { return c < ' ' || c > '~'; });
  return name;
}

}  // namespace

std::string ptp_question(PtpDomain domain, PtpDataSet set) {
  std::string bytes(kPtpData, '\0');  // the action that is left zero is GET, and no hop forwards it
  put_number(bytes, 0, 1, static_cast<unsigned>(domain.transport) << 4 | kPtpManagement);
  put_number(bytes, 1, 1, 2);
  put_number(bytes, 2, 2, bytes.size());
  put_number(bytes, 4, 1, domain.number);
  put_number(bytes, 28, 2, 1);        // our port
  put_number(bytes, 32, 2, 0x047f);   // control field and message interval
  bytes.replace(34, 10, 10, '\xff');  // to every clock and port
  put_number(bytes, kPtpTlv, 2, 1);
  put_number(bytes, kPtpTlv + 2, 2, 2);
  put_number(bytes, kPtpTlv + 4, 2, static_cast<std::uint16_t>(set));
  return bytes;
}

std::optional<PtpDataSet> read_ptp_reply(std::string_view bytes, PtpFacts& facts) {
  constexpr unsigned kResponse = 2;
  if (bytes.size() < kPtpData || (bytes[0] & 15) != kPtpManagement || (bytes[kPtpAction] & 15) != kResponse)
    return std::nullopt;
  const std::uint64_t type = number_at(bytes, kPtpTlv, 2);
  const std::size_t length = number_at(bytes, kPtpTlv + 2, 2);
  if (length < 2 || length - 2 > bytes.size() - kPtpData) return std::nullopt;
  const std::string_view data = bytes.substr(kPtpData, length - 2);
  if (type == 2 && data.size() >= 2) return static_cast<PtpDataSet>(number_at(data, 0, 2));
  const auto set = static_cast<PtpDataSet>(number_at(bytes, kPtpTlv + 4, 2));
  if (type != 1 || !read_data(set, data, facts)) return std::nullopt;
  facts.domain = {static_cast<std::uint8_t>(bytes[4]), static_cast<std::uint8_t>(number_at(bytes, 0, 1) >> 4)};
  return set;
}

std::string chrony_question(std::uint32_t sequence, std::string_view address) {
  std::string bytes(kChronyReplySize, '\0');
  put_number(bytes, 0, 2, kChronyVersion << 8 | 1);
  put_number(bytes, 4, 2, address.empty() ? kChronyTracking : kChronyAuthentication);
  bytes.replace(20, address.size(), address);
  put_number(bytes, 8, 4, sequence);
  return bytes;
}

std::optional<bool> read_chrony_authentication(std::string_view bytes, std::uint32_t sequence) {
  if (bytes.size() < 30 || number_at(bytes, 4, 2) != kChronyAuthentication || number_at(bytes, 8, 2) != 0 ||
      number_at(bytes, 16, 4) != sequence)
    return std::nullopt;
  return number_at(bytes, 28, 2) != 0;
}

std::optional<ChronyTracking> read_chrony_reply(std::string_view bytes, std::uint32_t sequence) {
  constexpr unsigned kTrackingReply = 5;
  constexpr unsigned kNotSynchronised = 3;
  constexpr std::uint64_t kOwnClock = 0x7f7f0101;
  if (bytes.size() < kChronyReplySize || number_at(bytes, 0, 2) != (kChronyVersion << 8 | 2) ||
      number_at(bytes, 4, 2) != kChronyTracking || number_at(bytes, 6, 2) != kTrackingReply ||
      number_at(bytes, 8, 2) != 0 || number_at(bytes, 16, 4) != sequence) {
    return std::nullopt;
  }
  const std::uint64_t reference = number_at(bytes, 28, 4);
  // The high word of the seconds is a marker where time_t has 32 bits, and zero until 2106 elsewhere.
  const auto updated = static_cast<Nanos>(number_at(bytes, 60, 4) * kSecond + number_at(bytes, 64, 4));
  const std::uint64_t family = number_at(bytes, 48, 2);
  return ChronyTracking{
      .address = std::string(bytes.substr(32, family == 1 || family == 2 ? 20 : 0)),
      .synchronised = number_at(bytes, 54, 2) != kNotSynchronised && reference != 0 && reference != kOwnClock,
      .source = chrony_source(bytes),
      .updated = {updated},
      .offset = -chrony_seconds(bytes, 68),
      .root_delay = chrony_seconds(bytes, 92),
      .root_dispersion = chrony_seconds(bytes, 96),
      .update_interval = chrony_seconds(bytes, 100)};
}

}  // namespace nccl_skew::clock
