// The process's TCP connections to the job's other processes. NCCL tells no plugin of its sockets, but it lets the
// kernel choose the ports at both ends. A service has a port of its own, so connections to services are left alone.
#pragma once

#include <set>

#include "nccl_skew/trace/recording.h"

namespace nccl_skew::plugin {

class Connections {
 public:
  static constexpr std::size_t kMostRecorded = 4096;

  // Reads NCCL_SKEW_TRAFFIC_CLASS.
  explicit Connections(trace::Recording& recording);

  bool marks() const { return traffic_class_ >= 0; }
  // Marks each if that was asked for, and records those that have carried data. False if none was new.
  bool scan();

 private:
  bool visit(int descriptor);

  trace::Recording& recording_;
  int traffic_class_ = -1;
  std::uint32_t first_chosen_port_ = 0;
  std::set<std::tuple<std::uint32_t, std::string, std::uint32_t>> recorded_;
};

}  // namespace nccl_skew::plugin
