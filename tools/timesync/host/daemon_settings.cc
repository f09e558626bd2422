#include "daemon_settings.h"

#include <sodium.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "text/format.h"
#include "util/lists.h"

namespace nccl_skew::timesync {

namespace {

std::vector<std::vector<std::string>> words_by_line(const std::filesystem::path& path) {
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : split(read_small_file(path), '\n')) {
    std::istringstream words(line);
    std::vector<std::string> found{std::istream_iterator<std::string>(words), {}};
    if (!found.empty() && found.front().front() != '#') lines.push_back(std::move(found));
  }
  return lines;
}

// The command line overrides the file's global section.
DaemonSettings read_settings(const std::vector<std::string>& words, const std::string& process) {
  DaemonSettings settings{.folder = process + "/cwd"};
  std::map<std::string, std::string> given;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string next = i + 1 < words.size() ? words[i + 1] : "";
    const std::size_t equals = word.find('=');
    if (word.starts_with("--"))
      given[word.substr(2, equals - 2)] = equals != std::string::npos ? word.substr(equals + 1) : next;
    const bool names_file =
        word.starts_with("-f") || (word.starts_with('-') && !word.starts_with("--") && word.ends_with('f'));
    if (!names_file) continue;
    std::string section = "global";
    for (const auto& line : words_by_line(std::filesystem::path(settings.folder) /
                                          (word.starts_with("-f") && word.size() > 2 ? word.substr(2) : next))) {
      if (line[0].starts_with('[')) settings.sections[section = line[0].substr(1, line[0].size() - 2)];
      if (line.size() > 1) settings.sections[section][line[0]] = line[1];
    }
  }
  for (const auto& [name, value] : given) settings.sections["global"][name] = value;
  return settings;
}

std::string decode_key(const std::string& text) {
  std::string key(text.size(), '\0');
  auto* const bytes = reinterpret_cast<unsigned char*>(key.data());
  std::size_t size = 0;
  if (text.starts_with("HEX:")) {
    sodium_hex2bin(bytes, key.size(), text.data() + 4, text.size() - 4, nullptr, &size, nullptr);
  } else if (text.starts_with("B64:")) {
    sodium_base642bin(bytes, key.size(), text.data() + 4, text.size() - 4, nullptr, &size, nullptr,
                      sodium_base64_VARIANT_ORIGINAL);
  } else {
    return text.substr(text.starts_with("ASCII:") ? 6 : 0);
  }
  return key.substr(0, size);
}

// IEEE 1588-2019, clause 16.14. The check value covers the whole message before it, with its final length.
std::string authenticate(std::string message, unsigned association, std::uint32_t key_id, const std::string& key,
                         std::size_t digest) {
  const auto append = [&](std::uint64_t value, int size) {
    while (size-- > 0) message += static_cast<char>(value >> (8 * size));
  };
  append(0x8009, 2);
  append(6 + digest, 2);
  append(association, 1);
  append(0, 1);
  append(key_id, 4);
  message[1] = 0x12;  // version 2.1
  message[3] = static_cast<char>(message.size() + digest);
  crypto_auth_hmacsha256_state state;
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> check{};
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const unsigned char*>(key.data()), key.size());
  crypto_auth_hmacsha256_update(&state, reinterpret_cast<const unsigned char*>(message.data()), message.size());
  crypto_auth_hmacsha256_final(&state, check.data());
  return message.append(check.begin(), check.begin() + digest);
}

}  // namespace

std::string DaemonSettings::value(const std::string& name, const std::string& section) const {
  for (const std::string& place : {section, std::string("global")}) {
    if (sections.contains(place) && sections.at(place).contains(name)) return sections.at(place).at(name);
  }
  return "";
}

std::optional<DaemonSettings> settings_of(std::string_view program, const std::string& socket_name,
                                          const std::string& socket) {
  for (const std::string& pid : list_directory("/proc")) {
    const std::string process = "/proc/" + pid;
    if (!parse_number<int>(pid)) continue;
    const std::vector<std::string> words = split(read_small_file(process + "/cmdline"), '\0');
    // It may be run through the dynamic loader.
    const std::size_t first = words.size() > 3 && words[1] == "--library-path" ? 3 : 0;
    if (words.empty() || std::filesystem::path(words[first]).filename() != program) continue;
    const std::string facts = read_small_file(process + "/status");
    if (!contains(facts, "\nUid:\t0\t") && !contains(facts, fmt::format("\nUid:\t{}\t", geteuid()))) continue;
    DaemonSettings settings = read_settings(words, process);
    const std::string own = settings.value(socket_name);
    if (socket.empty() || socket == own || socket == settings.value("uds_ro_address") ||
        (own.empty() && socket.find("/run/") < 5))
      return settings;
  }
  return std::nullopt;
}

clock::Ptp4lWatch::Signer signer_for(const DaemonSettings& ptp4l) {
  const auto association = parse_number<unsigned>(ptp4l.value("spp"));
  const auto key_id = parse_number<std::uint32_t>(ptp4l.value("active_key_id"));
  if (!association || !key_id) return std::identity();
  bool chosen = false;
  for (const auto& line : words_by_line(std::filesystem::path(ptp4l.folder) / ptp4l.value("sa_file"))) {
    if (line[0] == "spp") chosen = parse_number<unsigned>(line.back()) == association;
    const std::string type = line.size() > 2 ? lower_case(line[1]) : "";
    if (!chosen || parse_number<std::uint32_t>(line[0]) != key_id || !type.starts_with("sha256")) continue;
    return [association = *association, id = *key_id, key = decode_key(line.back()),
            digest = type == "sha256" ? 32U : 16U](std::string message) {
      return authenticate(std::move(message), association, id, key, digest);
    };
  }
  return std::identity();
}

}  // namespace nccl_skew::timesync
