// Moves one flow at a time off a port where a collision is proven, and moves it back if that does not help.
#pragma once

#include <functional>

#include "model/report/report.h"
#include "nccl_skew/wire/channel.h"

namespace nccl_skew::collect {

class Rebinder {
 public:
  static constexpr std::size_t kMostAtOnce = 8;     // in one job
  static constexpr Nanos kPatience = 15 * kSecond;  // for a move to show in the trace

  using Send = std::function<void(std::uint64_t stream, wire::Move)>;

  // Takes one analysis's successive reports. Returns a line for each thing that it did.
  std::vector<std::string> update(const Report& report, const Send& send);

 private:
  using Place = std::pair<std::string, std::string>;  // a switch and its port
  struct Trial {
    Link link;
    std::uint16_t port = 0;  // that it left
    double before = 0;       // a message's mean time
    Nanos asked = 0;
    std::optional<Nanos> moved;
  };
  // What came of it, once that is known.
  std::optional<std::string> judge(Trial& trial, const Report& report, const Send& send);
  std::optional<Trial> choose(const PortBlame& port, const Report& report);

  std::map<Place, Trial> trials_;
  std::map<Place, Nanos> rested_;  // from when its links' times are their own again
  std::map<Link, int> failures_;
};

}  // namespace nccl_skew::collect
