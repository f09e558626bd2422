#include "keys.h"

#include <sstream>

#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::timesync {

namespace {

std::string rotation_text(const std::string& host, const std::string& old, const std::string& fresh, Nanos at) {
  return fmt::format("rotate {} {} {} {}", host, old, fresh, at);
}

}  // namespace

Keyring::Keyring(const std::string& host, std::string_view enrolled, std::string_view rotations) : host_(host) {
  for (int number = 0; const std::string& line : split(lower_case(enrolled), '\n')) {
    ++number;
    std::istringstream words(line.substr(0, line.find_first_of("#\r")));
    std::string key;
    std::string word;
    std::string time;
    if (!(words >> key)) continue;
    std::getline(words >> word >> std::ws, time);
    const auto revoked = time.empty() ? WallTime{} : parse_utc(trim_end(time, " \t"));
    if (key.size() != 64 || key.find_first_not_of("0123456789abcdef") != std::string::npos || !revoked ||
        (!word.empty() && word != "revoked"))
      throw Error("line {} is not a key of 64 digits, perhaps with \"revoked\" and a UTC time after it", number);
    Life& life = keys_[key];
    if (!word.empty()) life.revoked = revoked;
  }
  for (const std::string& line : split(rotations, '\n')) rotate(line);
}

// Whoever stole a key can rotate it under any date. So a revocation also ends the keys that came from it, unless those
// were enrolled themselves.
void Keyring::rotate(std::string_view line) {
  std::istringstream words{std::string(line)};
  std::string word;
  std::string old;
  std::string fresh;
  std::string signature;
  Nanos at = 0;
  words >> word >> word >> old >> fresh >> at >> signature;
  const std::string text = rotation_text(host_, old, fresh, at);
  if (!keys_.contains(old) || keys_.at(old).retired || !is_signed(text, signature, old)) return;
  keys_.at(old).retired = WallTime{at};
  keys_.try_emplace(fresh, Life{keys_.at(old).revoked});
  rotations_ += text + " " + signature + "\n";
}

std::string Keyring::objection_to(const Entry& entry) const {
  constexpr Nanos kClockSlack = 60 * kSecond;
  if (entry.host != host_) return "it is of the host " + entry.host;
  const auto found = keys_.find(entry.key);
  if (found == keys_.end()) return fmt::format("its key {} is not one of this host's", entry.key);
  const WallTime at = std::ranges::max(entry.readings, {}, &Reading::at).at();
  if (const auto revoked = found->second.revoked; revoked && at >= *revoked)
    return fmt::format("its key {} was revoked", entry.key);
  if (const auto retired = found->second.retired; retired && at - kClockSlack > *retired)
    return fmt::format("its key {} had been retired", entry.key);
  return "";
}

std::string rotation_line(const std::string& host, const SigningKey& old, const SigningKey& fresh, WallTime at) {
  const std::string text = rotation_text(host, old.public_key(), fresh.public_key(), at.ns);
  return text + " " + old.sign(text) + "\n";
}

}  // namespace nccl_skew::timesync
