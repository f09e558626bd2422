#include <fmt/core.h>
#include <simdjson.h>

#include "log_line.h"
#include "text/format.h"

namespace nccl_skew::timesync {

std::string flatten_json_line(std::string_view text) {
  thread_local simdjson::dom::parser parser;
  simdjson::dom::object entry;
  if (parser.parse(text.data(), text.size()).get(entry) != simdjson::SUCCESS) return {};
  const auto field = [&](std::string_view name) {
    std::string_view value;
    return entry[name].get(value) == simdjson::SUCCESS ? value : std::string_view();
  };
  if (const std::string_view log = field("log"); !log.empty())
    return fmt::format("{} {}", field("time"), trim_end(log, "\r\n"));
  const std::string_view micros = field("__REALTIME_TIMESTAMP");
  if (micros.size() <= 6) return {};
  const std::string_view name = field("SYSLOG_IDENTIFIER");
  return fmt::format("{}.{} {} {}[{}]: {}", micros.substr(0, micros.size() - 6), micros.substr(micros.size() - 6),
                     field("_HOSTNAME"), name.empty() ? field("_COMM") : name, field("_PID"), field("MESSAGE"));
}

}  // namespace nccl_skew::timesync
