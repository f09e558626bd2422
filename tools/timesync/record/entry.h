// One line of a host's record: a signature, a space, and the JSON that it signs.
#pragma once

#include <array>
#include <vector>

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

inline constexpr int kRecordVersion = 1;

// Keys, signatures and hashes are in hexadecimal.
class SigningKey {
 public:
  explicit SigningKey(std::string_view secret);

  const std::string& public_key() const { return public_; }
  std::string sign(std::string_view text) const;

 private:
  std::array<unsigned char, 64> secret_{};
  std::string public_;
};
bool is_signed(std::string_view text, std::string_view signature, std::string_view public_key);
std::string hash_of_line(std::string_view line);

// A chain is named by the second in which it began. A host starts another only when it has lost its record.
struct Place {
  std::int64_t chain = 0;
  std::int64_t number = 0;

  auto operator<=>(const Place&) const = default;
};

struct Entry {
  std::string host;
  Place place;
  std::string previous;  // the hash of the line before
  std::string key;
  std::int64_t kept_from = 0;     // the host has removed the entries before this, for their age
  bool closed = false;            // the watcher was stopped
  std::vector<Reading> readings;  // at least one
};

std::string write_entry(const Entry& entry, const SigningKey& key);
// Throws Error unless the line is as the key that it names signed it.
Entry read_entry(std::string_view line);

}  // namespace nccl_skew::timesync
