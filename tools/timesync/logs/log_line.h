// One line of a time daemon's log, taken apart: first what the logging system put around it, then what it says.
#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

inline constexpr std::size_t kNowhere = std::string_view::npos;

struct Date {
  Nanos ns = 0;
  bool zoned = true;  // else it is local time, taken as if it were UTC
};

// Takes a date and time off the front of `text`, as syslog, journalctl or chrony write it. A date with no year is
// taken to lie in the year before `written`.
std::optional<Date> take_date(std::string_view& text, WallTime written);

struct LogLine {
  std::string_view host;
  std::string_view program;  // empty where the line does not say
  std::string_view pid;
  std::optional<Date> date;
  std::optional<Nanos> uptime;  // linuxptp's own stamp
  std::string_view message;
};

// Nothing for another program's line. The views are into `text`.
std::optional<LogLine> split_line(std::string_view text, WallTime written);

// A line of `journalctl -o json` or of a container's JSON log, as a line of text. Empty for anything else.
std::string flatten_json_line(std::string_view text);

struct LogEntry {
  std::string_view program;
  std::string clock;         // a message tag, a device or a source: what tells one of the program's clocks from another
  std::optional<Date> date;  // if the message has its own
  std::optional<Sample> sample;
  std::optional<Event> event;
  bool garbled = false;  // it starts as a sample does, and does not go on as one
};

// Neither the sample nor the event has its time yet. `program` is empty if the message is nothing that we know.
LogEntry read_linuxptp_message(const LogLine& line);
LogEntry read_chrony_message(const LogLine& line);

// Text as words and numbers. Every `take` leaves the text alone when it fails.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  std::string_view next();
  bool take(std::string_view word);
  std::optional<Nanos> integer();
  std::optional<double> real();
  std::string_view rest() const;

 private:
  std::string_view rest_;
};

// "947.388" in nanoseconds, exactly.
std::optional<Nanos> parse_seconds(std::string_view text);

}  // namespace nccl_skew::timesync
