// What a timeline is made of, whichever viewer it is written for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nccl_skew/time.h"
#include "util/lists.h"

namespace nccl_skew::exporting {

// A host is a process, and each of its rows a thread. Both count from 1.
struct Row {
  std::uint32_t process = 0;
  std::uint32_t thread = 0;

  auto operator<=>(const Row&) const = default;
};

enum class Category : std::uint8_t {
  kCollective,
  kArrivalJitter,
  kNetworkJitter,
  kUnresolved,
  kOverlapped,  // wait that another operation of the rank has counted
  kTransfer,
  kPhase,
  kNetwork,
  kSetAside,
  kFinding,
};

constexpr std::string_view name_of(Category category) {
  return word_for(category, {"collective", "arrival_jitter", "network_jitter", "unresolved", "overlapped", "transfer",
                             "phase", "network", "set_aside", "finding"});
}

struct Detail {
  std::string_view name;
  std::variant<std::int64_t, std::string> value;
};

// All text is printable.
struct Event {
  Category category = Category::kCollective;
  std::string name;       // the same for events of a kind, so that they can be summed
  std::string qualifier;  // completes the name where a viewer has no place for details
  std::vector<Detail> details;
  bool culprit = false;
  std::vector<std::uint64_t> arrows_from;
  std::uint64_t arrow_to = 0;  // ends the arrow with this number, which an earlier event began
};

// Times are never negative. On a row, ranges nest and come in the order of time.
class Viewer {
 public:
  virtual ~Viewer() = default;
  // Each is named before its first use.
  virtual void name_process(std::uint32_t process, const std::string& name) = 0;
  virtual void name_row(Row row, const std::string& name) = 0;
  virtual void name_counter(Row /*row*/, const std::string& /*name*/) {}

  virtual void push(Row row, Nanos time, const Event& event) = 0;
  virtual void pop(Row row, Nanos time) = 0;
  virtual void mark(Row row, Nanos time, const Event& event) = 0;
  virtual void count(Row /*row*/, Nanos /*time*/, Nanos /*value*/) {}
};

}  // namespace nccl_skew::exporting
