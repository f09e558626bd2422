#include "skipped.h"

#include "text/format.h"

namespace nccl_skew {
namespace {

struct Words {
  const char* name;
  const char* noun;
  const char* rest;
};
constexpr std::array<Words, static_cast<std::size_t>(Skip::kCount)> kWords{{
    {"files", "file", " that could not be used"},
    {"damaged_chunks", "damaged chunk", ""},
    {"unknown_records", "record", " of an unknown kind"},
    {"operations", "operation", " of an unknown communicator"},
    {"transfers", "transfer", " of a process with no trace"},
    {"over_limit", "record", " beyond a limit"},
    {"bad_events", "damaged event", ""},
    {"kernels", "NCCL kernel", " that could not be matched"},
    {"bad_lines", "garbled line", ""},
    {"other_lines", "line", " with no sample or event"},
}};

}  // namespace

const char* name_of(Skip what) { return kWords[static_cast<std::size_t>(what)].name; }

std::string describe(const Skipped& skipped) {
  std::string text;
  for (std::size_t i = 0; i < kWords.size(); ++i) {
    if (skipped.counts[i] > 0) list_item(text, format_count(skipped.counts[i], kWords[i].noun) + kWords[i].rest);
  }
  return text;
}

}  // namespace nccl_skew
