// The bytes of ptp4l's management messages (IEEE 1588, clause 15) and of chronyd's command protocol. Only questions
// can be built. The readers take any bytes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew::clock {

enum class PtpDataSet : std::uint16_t {
  kDefault = 0x2000,
  kCurrent = 0x2001,
  kParent = 0x2002,
  kTimeProperties = 0x2003,
  kPort = 0x2004,
  kTimeStatus = 0xc000,
  kPortProperties = 0xc004,
  kPortCounts = 0xc005,
  kPortHardwareClock = 0xc009,
};

// ptp4l ignores a message unless both match its own.
struct PtpDomain {
  std::uint8_t number = 0;
  std::uint8_t transport = 0;
};

struct PtpPort {
  static constexpr int kMaster = 6;
  static constexpr int kUncalibrated = 8;
  static constexpr int kFollower = 9;
  int number = 0;
  int state = 0;
  int log_sync_interval = 0;
  std::optional<bool> hardware_stamps;
  std::string interface;
  int phc_index = -1;
  std::optional<Nanos> peer_delay;  // if that is how it measures its path
};

// What the replies so far have said.
struct PtpFacts {
  static constexpr std::size_t kMaxPorts = 64;
  PtpDomain domain;
  int port_count = 0;
  std::string address;  // that the clock's identity is made from, unless it was configured
  std::vector<PtpPort> ports;
  bool has_time_status = false;
  Nanos offset = 0;
  Nanos ingress = 0;  // of the last Sync message
  Nanos path_delay = 0;
  bool follows = false;  // the grandmaster is another clock
  std::string grandmaster;
  int grandmaster_class = 255;
  bool ptp_timescale = false;
  int steps_removed = 0;
  int utc_offset = 0;  // seconds
  bool traceable = false;
  int time_source = 0;
  std::uint64_t announcements = 0;  // received, also those that were then refused
};

std::string ptp_question(PtpDomain domain, PtpDataSet set);
// Says which data set the reply is about, also when it refuses. Nothing if it is no reply, or is cut short.
std::optional<PtpDataSet> read_ptp_reply(std::string_view bytes, PtpFacts& facts);

struct ChronyTracking {
  std::string address;        // of an NTP source, as chronyd takes it in a question
  bool synchronised = false;  // to a source, and not just to itself
  std::string source;
  WallTime updated;
  Nanos offset = 0;  // the system clock minus chronyd's best idea of true time
  Nanos root_delay = 0;
  Nanos root_dispersion = 0;
  Nanos update_interval = 0;
};

// With a source's address, it asks whether that is authenticated, by NTS or a key.
std::string chrony_question(std::uint32_t sequence, std::string_view address = {});
std::optional<bool> read_chrony_authentication(std::string_view bytes, std::uint32_t sequence);
std::optional<ChronyTracking> read_chrony_reply(std::string_view bytes, std::uint32_t sequence);

}  // namespace nccl_skew::clock
