// SyncE's quality levels, of both of ITU-T G.781's options.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace nccl_skew::timesync {

struct QualityLevel {
  std::string_view name;
  int code;
  int enhanced_code = 0xff;
};

// The best first. Code 4 is SSU-A in option 1, and TNC in option 2.
inline constexpr std::array<QualityLevel, 21> kQualityLevels{
    {{"ePRTC", 2, 0x21},  {"ePRTC", 1, 0x21}, {"PRTC", 2, 0x20}, {"PRTC", 1, 0x20}, {"ePRC", 2, 0x23},
     {"ePRC", 1, 0x23},   {"PRC", 2},         {"PRS", 1},        {"STU", 0},        {"ST2", 7},
     {"SSU-A", 4},        {"TNC", 4},         {"ST3E", 0xd},     {"SSU-B", 8},      {"eEEC", 0xb, 0x22},
     {"eEEC", 0xa, 0x22}, {"EEC1", 0xb},      {"EEC2", 0xa},     {"PROV", 0xe},     {"DNU", 0xf},
     {"FAILED", -1}}};

inline std::string_view level_of(int code, int enhanced_code = 0xff) {
  for (const QualityLevel& level : kQualityLevels) {
    if (level.code == code && (level.enhanced_code == enhanced_code || level.enhanced_code == 0xff)) return level.name;
  }
  return "DNU";
}

// Higher is worse.
inline std::size_t rank_of_level(std::string_view name) {
  std::size_t rank = 0;
  while (rank + 1 < kQualityLevels.size() && kQualityLevels[rank].name != name) ++rank;
  return rank;
}

}  // namespace nccl_skew::timesync
