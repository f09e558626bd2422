// Which keys may speak for a host, and until when.
#pragma once

#include "entry.h"

namespace nccl_skew::timesync {

class Keyring {
 public:
  // `enrolled` has a key on each line, perhaps with "revoked" and a UTC time after it. `rotations` need not be trusted,
  // since each is signed by the key that it retires. Throws Error, with a line's number.
  Keyring(const std::string& host, std::string_view enrolled, std::string_view rotations);

  // Why the entry does not count. Empty if it does.
  std::string objection_to(const Entry& entry) const;
  bool knows(const std::string& key) const { return keys_.contains(key); }
  // Those that hold, as lines.
  const std::string& rotations() const { return rotations_; }

 private:
  struct Life {
    std::optional<WallTime> revoked;
    std::optional<WallTime> retired;
  };
  void rotate(std::string_view line);

  std::string host_;
  std::map<std::string, Life> keys_;
  std::string rotations_;
};

std::string rotation_line(const std::string& host, const SigningKey& old, const SigningKey& fresh, WallTime at);

}  // namespace nccl_skew::timesync
