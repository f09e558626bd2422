// What a collector shows: a screen for a terminal, or lines for a log.
#pragma once

#include <deque>

#include "collector.h"

namespace nccl_skew::collect {

std::string event_line(const Event& event);
// One for each running job.
std::vector<std::string> status_lines(const Overview& overview);

struct Screen {
  std::size_t rows = 24;
  std::size_t columns = 80;
};
// Draws over the last one.
std::string draw(Screen screen, const std::string& heading, const Overview& overview, const ServerCounts& counts,
                 const std::deque<Event>& events);

}  // namespace nccl_skew::collect
