// ESMC frames (ITU-T G.8264) in the files of tcpdump and Wireshark.
#include <functional>

#include "synce.h"
#include "text/format.h"
#include "text/text_file.h"
#include "util/numbers.h"

namespace nccl_skew::timesync {

namespace {

using namespace std::string_view_literals;
constexpr std::string_view kPcapNg = "\x0a\x0d\x0d\x0a";

struct Bytes {
  std::string_view all;
  bool big_endian = false;

  // Zero beyond the end.
  std::uint64_t at(std::size_t offset, std::size_t size) const {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < size && offset + size <= all.size(); ++i)
      value = value << 8 | static_cast<unsigned char>(all[offset + (big_endian ? i : size - 1 - i)]);
    return value;
  }
  std::string_view part(std::size_t offset, std::size_t size) const {
    return all.substr(std::min(offset, all.size()), size);
  }
};

using TakeFrame = std::function<void(WallTime, unsigned, std::string_view)>;

void read_pcap(std::string_view bytes, const TakeFrame& take) {
  const Bytes file{bytes, bytes.front() == '\xa1'};
  const std::uint64_t unit = file.at(0, 4) == 0xa1b23c4d ? 1 : 1000;
  for (std::size_t at = 24; at + 16 <= bytes.size(); at += 16 + file.at(at + 8, 4))
    take({static_cast<Nanos>(file.at(at, 4) * kSecond + file.at(at + 4, 4) * unit)}, file.at(20, 4) & 0xffff,
         file.part(at + 16, file.at(at + 8, 4)));
}

void read_pcapng(std::string_view bytes, const TakeFrame& take) {
  Bytes file{bytes};
  std::vector<std::pair<unsigned, double>> interfaces;  // link types, and units in ns
  for (std::size_t at = 0, size = 0; at + 12 <= bytes.size(); at += size) {
    if (file.part(at, 4) == kPcapNg) {
      file.big_endian = bytes[at + 8] == 0x1a;
      interfaces.clear();
    }
    size = file.at(at + 4, 4);
    if (size < 12) throw Error("the capture is damaged");
    const Bytes block{file.part(at, size), file.big_endian};
    if (block.at(0, 4) == 1) {
      double& unit = interfaces.emplace_back(block.at(8, 2), 1e3).second;
      for (std::size_t option = 16; block.at(option, 2) != 0; option += 4 + (block.at(option + 2, 2) + 3) / 4 * 4) {
        const std::uint64_t power = block.at(option + 4, 1);
        if (block.at(option, 2) == 9) unit = 1e9 / std::pow(power > 127 ? 2 : 10, power & 127);
      }
    } else if (block.at(0, 4) == 6 && block.at(8, 4) < interfaces.size()) {
      const auto [type, unit] = interfaces[block.at(8, 4)];
      const double time = std::min(as_real(block.at(12, 4) << 32 | block.at(16, 4)) * unit, 0x1p62);
      take({static_cast<Nanos>(time)}, type, block.part(28, block.at(20, 4)));
    }
  }
}

}  // namespace

bool QualityLevels::is_capture(std::string_view head) {
  return std::ranges::count(std::array{kPcapNg, "\xd4\xc3\xb2\xa1"sv, "\xa1\xb2\xc3\xd4"sv, "\x4d\x3c\xb2\xa1"sv,
                                       "\xa1\xb2\x3c\x4d"sv},
                            head.substr(0, 4)) > 0;
}

void QualityLevels::read_frame(WallTime at, unsigned link_type, std::string_view frame,
                               std::map<std::string, WallTime>& seen) {
  // Where the sender's address, the protocol and the payload are: in Ethernet, and in both forms of `-i any`.
  constexpr std::array<std::array<std::size_t, 4>, 3> kLayouts{{{1, 6, 12, 14}, {113, 6, 14, 16}, {276, 12, 0, 20}}};
  const auto* const layout = std::ranges::find(kLayouts, link_type, [](const auto& one) { return one[0]; });
  if (layout == kLayouts.end()) return;
  const Bytes whole{frame, true};
  const Bytes message{whole.part((*layout)[3], frame.size()), true};
  if (whole.at((*layout)[2], 2) != 0x8809 || message.at(0, 6) != 0x0a'0019a7'0001 || message.at(10, 3) != 0x01'0004 ||
      message.all.size() < 14)
    return;
  std::string name;
  for (const unsigned char byte : whole.part((*layout)[1], 6))
    name += fmt::format("{}{:02x}", name.empty() ? "" : ":", byte);
  const bool extended = message.at(14, 3) == 0x02'0014;
  Sender& sender =
      announce(name, at, level_of(message.all[13] & 15, extended ? static_cast<int>(message.at(17, 1)) : 0xff));
  seen[name] = at;
  if (!extended || sender.last == "DNU" || at < sender.until) return;
  const auto count = static_cast<int>(message.at(27, 1) + message.at(28, 1));
  if (sender.worst == sender.best && sender.rises == 0) sender.depth = count;
  if (count < sender.count) sender.rises = 0;
  if (count > sender.count && sender.count > 0 && sender.rises++ == 0) sender.first_rise = at;
  sender.count = count;
}

bool QualityLevels::read_capture(const std::string& path) {
  constexpr Nanos kLongestSilence = 5 * kSecond;
  const std::string bytes = TextFile(path).read_all(std::size_t{1} << 30);
  std::map<std::string, WallTime> seen;
  WallTime end;
  (bytes.starts_with(kPcapNg) ? read_pcapng : read_pcap)(bytes,
                                                         [&](WallTime at, unsigned type, std::string_view frame) {
                                                           end = std::max(end, at);
                                                           read_frame(at, type, frame, seen);
                                                         });
  for (const auto& [name, last] : seen) {
    if (end - last > kLongestSilence) announce(name, last + kLongestSilence, "FAILED");
  }
  if (seen.size() > 1 &&
      std::ranges::all_of(seen, [&](const auto& one) { return senders_.at(one.first).best == "DNU"; }))
    unsupplied_.push_back(list_some(seen, 4, " and ", " and others", [](const auto& one) { return one.first; }));
  return !seen.empty();
}

}  // namespace nccl_skew::timesync
