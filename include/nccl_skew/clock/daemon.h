// Asks this host's time daemons what they claim. Nothing is sent unless a daemon's socket is there, and only questions.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "nccl_skew/clock/daemon_messages.h"
#include "nccl_skew/trace/clock_records.h"

namespace nccl_skew::clock {

struct Claim {
  trace::SyncStatus status;  // `source` is the clock that the daemon steers
  int phc_index = -1;        // where that is a PHC, and it is known which
  bool leads = false;        // this host is the grandmaster
  bool measures = false;     // its offset is fresh, even if it has not locked
  PtpFacts ptp;
  std::string ntp_address;
};

// Both remember their earlier answers, since holdover is a lock that was lost. `ask` takes at most about a second.
class Ptp4lWatch {
 public:
  // A socket's path, "off", or empty for the usual places.
  explicit Ptp4lWatch(std::string socket = environment_setting()) : setting_(std::move(socket)) {}
  std::optional<Claim> ask();

  // For a daemon that takes only authenticated questions.
  using Signer = std::function<std::string(std::string)>;
  void sign_with(Signer signer) { signer_ = std::move(signer); }
  // Of the daemon that last answered.
  std::optional<std::uint64_t> count_announcements(int ports) const;

 private:
  struct Route {
    std::string path;
    bool abstract = true;
    PtpDomain domain;
  };
  static std::string environment_setting();
  std::optional<Route> search() const;
  Claim interpret(const PtpFacts& facts);

  std::string setting_;
  Signer signer_ = std::identity();
  std::optional<Route> route_;
  std::optional<std::pair<std::string, PtpPort>> inferred_;  // from that address
  RawTime searched_;
  Nanos ingress_ = 0;
  RawTime ingress_changed_;
  bool was_locked_ = false;
};

class ChronyWatch {
 public:
  // A socket's path, a port on loopback, "off", or empty for the usual places.
  explicit ChronyWatch(std::string socket = environment_setting()) : setting_(std::move(socket)) {}
  std::optional<Claim> ask();
  // Only root and chrony's own user are told.
  std::optional<bool> is_authenticated(const Claim& claim) const;

 private:
  static std::string environment_setting();

  std::string setting_;
  bool was_locked_ = false;
};

}  // namespace nccl_skew::clock
