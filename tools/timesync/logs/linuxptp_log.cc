// The messages of ptp4l, phc2sys and ts2phc. Their offsets are the clock minus its source, as ours are.
#include "log_line.h"
#include "text/format.h"

namespace nccl_skew::timesync {
namespace {

// What stands before the message proper: a message tag, and a clock's name. A tag may end in the line's log level.
std::string label(std::string_view text) {
  std::string words;
  Words rest(text);
  for (std::string_view word = rest.next(); !word.empty(); word = rest.next()) {
    const bool level = word.size() > 3 && word.ends_with(']') && word[word.size() - 3] == ':' &&
                       word[word.size() - 2] >= '0' && word[word.size() - 2] <= '7';
    words.append(words.empty() ? "" : " ")
        .append(level ? word.substr(0, word.size() - 3) : word)
        .append(level ? "]" : "");
  }
  return words;
}

// Where `phrase` starts a word.
std::size_t find_phrase(std::string_view message, std::string_view phrase) {
  const std::size_t at = message.find(phrase);
  return at == 0 || (at != kNowhere && (message[at - 1] == ' ' || message[at - 1] == '\t')) ? at : kNowhere;
}

// phc2sys's delay is the time that it took to read the clock, so its offset is good to half of that.
void set_delay(LogEntry& entry, double delay) {
  if (entry.program == "phc2sys") {
    entry.sample->below = entry.sample->above = static_cast<float>(std::abs(delay) / 2);
  } else {
    entry.sample->path_delay = static_cast<float>(delay);
  }
}

// "offset N sK freq N [[path] delay N | holdover]"
void read_sample(std::string_view before, Words words, LogEntry& entry) {
  before = trim_end(before, " \t");
  const std::size_t last_word = before.find_last_of(" \t") + 1;
  const std::string_view kind = before.substr(last_word);
  const bool copies = kind == "phc" || kind == "sys" || kind == "pps";
  const bool known = copies || kind == "master" || entry.program == "ts2phc";
  const auto offset = words.integer();
  const std::string_view state = words.next();
  const auto frequency = words.take("freq") ? words.real() : std::nullopt;
  if (!offset || state.size() != 2 || state[0] != 's' || state[1] < '0' || state[1] > '3' || !frequency) {
    entry.garbled = known && entry.program != "ts2phc";  // which logs a bare offset when it only watches
    return;
  }
  if (entry.program.empty()) entry.program = copies ? "phc2sys" : known ? "ptp4l" : "ts2phc";
  entry.clock = label(copies || kind == "master" ? before.substr(0, last_word) : before);
  entry.sample = {.offset = *offset,
                  .correction_ppb = static_cast<float>(*frequency),
                  .lock = state[1] < '2' ? Lock::kUnlocked : Lock::kLocked};
  if (state[1] == '1') entry.event = {.kind = EventKind::kStep, .size = wrapping_sub(0, *offset)};
  if (words.take("holdover")) entry.sample->lock = Lock::kHoldover;
  words.take("path");
  if (const auto delay = words.take("delay") ? words.real() : std::nullopt) set_delay(entry, *delay);
}

// "rms N max N freq N +/- N [delay N +/- N]"
void read_summary(std::string_view before, Words words, LogEntry& entry) {
  const auto rms = words.real();
  const auto most = words.take("max") ? words.real() : std::nullopt;
  const auto frequency = words.take("freq") ? words.real() : std::nullopt;
  if (!rms || !most || !frequency || !words.take("+/-") || !words.real()) {
    entry.garbled = !entry.program.empty();
    return;
  }
  entry.clock = label(before);
  if (entry.program.empty()) entry.program = entry.clock.empty() || entry.clock.ends_with(']') ? "ptp4l" : "phc2sys";
  entry.sample = {.offset = to_nanos(std::abs(*most)),
                  .correction_ppb = static_cast<float>(*frequency),
                  .rms = static_cast<float>(*rms)};
  if (const auto delay = words.take("delay") ? words.real() : std::nullopt) set_delay(entry, *delay);
}

// "1[ (eth0)]: SLAVE to LISTENING on ANNOUNCE_RECEIPT_TIMEOUT_EXPIRES"
std::optional<Event> read_port_change(std::string_view text) {
  Words words(text.substr(std::min(text.find(": "), text.size())));
  words.take(":");
  const std::string_view from = words.next();
  if (!words.take("to")) return std::nullopt;
  // Port 0 is the management socket, which starts only when the daemon does.
  if (from == "INITIALIZING" && text.starts_with('0')) return Event{EventKind::kRestart};
  if (from != "SLAVE") return std::nullopt;
  return Event{.kind = EventKind::kHoldover, .detail = "port " + std::string(text)};
}

}  // namespace

LogEntry read_linuxptp_message(const LogLine& line) {
  LogEntry entry{line.program};
  const std::string_view message = line.message;
  std::string_view before;
  std::string_view after;
  const auto has = [&](std::string_view phrase) {
    const std::size_t at = find_phrase(message, phrase);
    if (at == kNowhere) return false;
    before = message.substr(0, at);
    after = message.substr(at + phrase.size());
    return true;
  };
  if (has("offset")) {
    read_sample(before, Words(after), entry);
    return entry;
  }
  if (has("rms")) {
    read_summary(before, Words(after), entry);
    return entry;
  }
  if (has("selected best master clock ")) {
    entry.event = {.kind = EventKind::kSource, .detail = "grandmaster " + std::string(Words(after).next())};
  } else if (has("selected local clock ") || has("assuming the grand master role")) {
    entry.event = {.kind = EventKind::kOwnGrandmaster};
    before = before.substr(0, find_phrase(before, "port "));
  } else if (has("Waiting for ptp4l")) {
    entry.event = {.kind = EventKind::kWaiting};
    if (entry.program.empty()) entry.program = "phc2sys";
  } else if (has("clockcheck: clock frequency changed")) {
    entry.event = {.kind = EventKind::kUnlocked, .detail = "something else changed the clock's rate", .foreign = true};
  } else if (has("port ")) {
    entry.event = read_port_change(after);
  } else if (has("clockcheck: clock jumped ")) {
    entry.event = {.kind = EventKind::kStep,
                   .detail = "the daemon saw it jump " + std::string(Words(after).next()) + ", or change its rate",
                   .foreign = true};
  } else if (has("source clock not ready") || has("master clock not ready") || has("no PHC ready") ||
             has("Lost connection to ptp4l")) {
    entry.event = {.kind = EventKind::kHoldover, .detail = std::string(message.substr(before.size()))};
    if (entry.program.empty()) entry.program = "phc2sys";
  } else {
    return entry;
  }
  if (entry.event && entry.program.empty()) entry.program = "ptp4l";
  entry.clock = label(before);
  return entry;
}

}  // namespace nccl_skew::timesync
