// chronyd's messages, its tracking, measurements, statistics and refclocks logs, and `chronyc -c tracking`.
// They give seconds, and do not agree on the sign of an offset.
#include "log_line.h"

namespace nccl_skew::timesync {
namespace {

using Fields = std::vector<std::string_view>;

class Row {
 public:
  explicit Row(const Fields& fields) : fields_(fields) {}

  double number(std::size_t column) {
    const std::optional<double> value = Words(fields_[column]).real();
    sound_ = sound_ && value;
    return value.value_or(0);
  }
  // Makes the entry's sample, unless a field was no number.
  void sample(LogEntry& entry, double ahead, double error, double ppm = kUnknown) const {
    entry.garbled = !sound_;
    const auto bound = static_cast<float>(std::abs(error) * kSecond);
    if (sound_) entry.sample = {0, to_nanos(ahead * kSecond), bound, bound, static_cast<float>(ppm * 1e3)};
  }

 private:
  const Fields& fields_;
  bool sound_ = true;
};

bool is_leap_status(std::string_view field) { return field == "N" || field == "+" || field == "-" || field == "?"; }

void set_source(LogEntry& entry, std::string_view source, bool synchronised) {
  entry.event = {.kind = EventKind::kSource, .detail = std::string(source)};
  if (synchronised) return;
  entry.sample.reset();
  entry.event = {.kind = EventKind::kHoldover, .detail = "not synchronised"};
}

// Older releases stop before the root delay. The offset is that of the clock as chronyd means it to be, and the
// system clock lags that by the correction which remains.
void read_tracking(const Fields& fields, LogEntry& entry) {
  Row row(fields);
  const double ahead = row.number(4) - row.number(8);
  const double error = fields.size() > 9 ? row.number(9) / 2 + row.number(10) : row.number(7);
  const double ppm = row.number(2);
  row.sample(entry, ahead, error, ppm);
  entry.clock = "tracking";
  set_source(entry, fields[0], fields[5] != "?");
  // Only until its first update does chronyd give a root delay of a whole second.
  if (!entry.sample && fields.size() > 9 && row.number(9) == 1) entry.event = Event{EventKind::kRestart};
}

void read_table(const Fields& fields, LogEntry& entry) {
  Row row(fields);
  double ahead = 0;
  double error = 0;
  if ((fields.size() == 9 || fields.size() == 12) && is_leap_status(fields[5])) {
    entry.program = "chronyd";
    read_tracking(fields, entry);
    return;
  }
  if (fields.size() >= 14 && is_leap_status(fields[1])) {
    entry.program = "chronyd";
    if (fields[3] != "111" || fields[4] != "111" || !fields[5].starts_with("111")) return;  // it failed chrony's tests
    entry.clock = "measurements of ";
    ahead = -row.number(9);
    error = (row.number(10) + row.number(12)) / 2 + row.number(11) + row.number(13);
  } else if (fields.size() == 7 && is_leap_status(fields[2])) {
    entry.program = "chronyd";
    if (fields[1] != "-") return;  // a raw reading, which the next filtered one takes in
    entry.clock = "refclock ";
    ahead = -row.number(5);
    error = row.number(6);
  } else if ((fields.size() == 10 || fields.size() == 11) && contains(fields[1], "e-")) {
    entry.program = "chronyd";
    entry.clock = "statistics of ";
    ahead = row.number(2);
    error = 3 * row.number(3);
  } else {
    return;
  }
  entry.clock += fields[0];
  row.sample(entry, ahead, error);
}

void read_csv(std::string_view text, LogEntry& entry) {
  Fields fields;
  for (std::size_t at = 0; at <= text.size() && fields.size() <= 14; at += fields.back().size() + 1)
    fields.push_back(text.substr(at, text.find(',', at) - at));
  const auto updated = fields.size() == 14 ? parse_seconds(fields[3]) : std::nullopt;
  if (!updated || *updated == 0) return;
  Row row(fields);
  const double ahead = -row.number(4);
  const double error = row.number(10) / 2 + row.number(11);
  const double ppm = row.number(7);
  row.sample(entry, ahead, error, ppm);
  entry.program = "chronyc";
  entry.clock = "tracking";
  if (!entry.date) entry.date = {*updated};
  set_source(entry, fields[1], !fields[13].starts_with("Not"));
}

std::optional<Event> read_notice(std::string_view message) {
  const auto after = [&](std::string_view start) {
    return Words(message.starts_with(start) ? message.substr(start.size()) : "");
  };
  if (const auto size = after("System clock was stepped by ").real())
    return Event{.kind = EventKind::kStep, .size = to_nanos(*size * kSecond)};
  if (const auto size = after("System clock wrong by ").real())
    return Event{.kind = EventKind::kUnlocked, .detail = "chronyd found it at " + format_offset(-*size * kSecond)};
  if (message.starts_with("System clock was stepped") || message.ends_with("ward time jump detected!"))
    return Event{.kind = EventKind::kStep, .detail = std::string(message)};
  if (const std::string_view source = after("Selected source ").next(); !source.empty())
    return Event{.kind = EventKind::kSource, .detail = std::string(source)};
  if (message.starts_with("Can't synchronise: "))
    return Event{.kind = EventKind::kHoldover, .detail = std::string(message)};
  if (message.starts_with("chronyd version ")) return Event{EventKind::kRestart};
  return std::nullopt;
}

}  // namespace

LogEntry read_chrony_message(const LogLine& line) {
  constexpr std::size_t kMostColumns = 24;
  LogEntry entry{line.program, {}, line.date};
  entry.event = read_notice(line.message);
  if (entry.event) {
    entry.program = "chronyd";
  } else if (line.message.find(',') == 8) {
    read_csv(line.message, entry);
  } else if (line.program.empty() && line.date) {
    Fields fields;
    Words words(line.message);
    while (!words.rest().empty() && fields.size() < kMostColumns) fields.push_back(words.next());
    read_table(fields, entry);
    entry.date->zoned = true;  // these files are in UTC
  }
  return entry;
}

}  // namespace nccl_skew::timesync
