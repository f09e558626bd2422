#include "from_record.h"

#include <utility>

#include "parallel/threads.h"
#include "text/format.h"
#include "timesync/holdover/holdover.h"
#include "timesync/record/record.h"

namespace nccl_skew::timesync {

namespace {

Series series_of(const std::string& host, const std::vector<Reading>& readings) {
  Series series{{host, "watched clock", "its source", Basis::kDaemon, readings.front().at()}};
  series.result.warmth = relate_to_temperature(readings);
  std::string source;
  bool follows = false;
  for (const Reading& reading : readings) {
    const Nanos time = to_nanos(as_real(reading.at() - series.result.started));
    if (time < series.end) continue;
    series.end = time;
    if (std::exchange(follows, reading.follows()) && !follows)
      series.events.push_back({.kind = EventKind::kHoldover, .time = time});
    if (!follows || !reading.offset_ns) continue;
    if (std::exchange(source, reading.source) != reading.source)
      series.events.push_back({.kind = EventKind::kSource, .time = time, .detail = source});
    const auto known = [](Reading::Number number) { return number ? static_cast<float>(*number) : kUnknown; };
    series.samples.push_back({.time = time,
                              .offset = *reading.offset_ns,
                              .correction_ppb = known(reading.correction_ppb),
                              .path_delay = known(reading.path_delay_ns),
                              .lock = reading.state == "locked" ? Lock::kLocked : Lock::kUnlocked});
  }
  return series;
}

}  // namespace

bool gather_from_records(const std::string& folder, std::size_t bytes, Gathered& gathered) {
  constexpr std::size_t kMostBytes = 256 << 20;
  const std::vector<HostRecord> records = HostRecord::all_in(folder);
  std::vector<std::vector<Reading>> readings(records.size());
  std::vector<std::size_t> refused(records.size());
  parallel_for(records.size(), [&](std::size_t i) {
    readings[i] = records[i].last_readings(std::min(bytes, kMostBytes / records.size()), refused[i]);
  });
  for (std::size_t i = 0; i < records.size(); ++i) {
    const std::string& host = records[i].host();
    if (refused[i] > 0)
      gathered.warnings.push_back(
          fmt::format("{} of the last entries of {} do not verify, and are left out; `nccl-skew audit` says why",
                      refused[i], host));
    if (readings[i].empty()) continue;
    gathered.series.push_back(series_of(host, readings[i]));
    gathered.readings[host] = std::move(readings[i]);
  }
  return !records.empty();
}

}  // namespace nccl_skew::timesync
