// Time daemons' logs, all the way to the report. A form feed starts another file.
#include <simdjson.h>

#include <sstream>

#include "fuzz.h"
#include "timesync/assess/assess.h"
#include "timesync/logs/log_file.h"
#include "timesync/outputs/outputs.h"

FUZZ_TARGET {
  using namespace nccl_skew;
  using namespace timesync;
  constexpr std::array kNames{"a/ptp.log", "a/ptp.log.1", "b/ptp.log-20260101.gz"};
  LogCollector logs;
  std::string_view rest = input.rest();
  const bool presents = rest.size() % 32 == 0;  // writing takes many times longer than reading
  for (std::size_t file = 0; !rest.empty(); ++file) {
    const std::string_view text = rest.substr(0, rest.find('\f'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    logs.begin_file(kNames[file % kNames.size()], {1'767'225'600 * kSecond});
    LineSplitter lines(logs);
    try {
      lines.add(text.substr(0, text.size() / 2));
      lines.add(text.substr(text.size() / 2));
    } catch (const UnreadableLog&) {
      continue;
    }
    lines.finish();
    logs.end_file();
  }
  const ClockReport report = assess(std::move(logs).finish(), {});
  for (const ClockResult& clock : report.clocks) {
    fuzz::require(clock.duration >= 0 && clock.plot.size() <= kMaxPlotPoints, "a plot is limited");
    for (const Event& event : clock.events)
      fuzz::require(event.time >= 0 && event.duration >= 0, "events lie within the log");
  }
  if (!presents) return;
  std::ostringstream text;
  write_text(text, report, true);
  fuzz::require(text.str().find('\x1b') == std::string::npos, "text cannot drive a terminal");
  std::ostringstream json;
  write_json(json, report);
  static simdjson::dom::parser parser;
  fuzz::require(parser.parse(json.str()).error() == simdjson::SUCCESS, "the JSON is valid");
}
