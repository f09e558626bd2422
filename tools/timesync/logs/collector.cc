#include "collector.h"

#include <filesystem>
#include <set>
#include <utility>

#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::timesync {
namespace {

// "ptp4l.log.2.gz" and "ptp4l.log-20260105" are both older parts of "ptp4l.log". Returns how old.
std::int64_t strip_rotation(std::string& path) {
  if (path.ends_with(".gz")) path.resize(path.size() - 3);
  const std::size_t mark = path.find_last_not_of("0123456789");
  if (mark == std::string::npos) return 0;
  const std::size_t digits = path.size() - mark - 1;
  const bool numbered = path[mark] == '.' && digits >= 1 && digits <= 3;
  const bool dated = (path[mark] == '-' || path[mark] == '.') && digits == 8;
  if (!numbered && !dated) return 0;
  // "10.0.0.7" and "node.7" are hosts' names.
  if (numbered && !path.substr(0, mark).ends_with("log") && !path.substr(0, mark).ends_with(".out") &&
      !path.substr(0, mark).ends_with(".txt"))
    return 0;
  const std::int64_t number = std::stoll(path.substr(mark + 1));
  path.resize(mark);
  return dated ? 100'000'000 - number : number;
}

// How much of the paths' folders is the same.
std::size_t common_folder(const std::set<std::string>& paths) {
  const std::string& first = *paths.begin();
  const auto same = std::mismatch(first.begin(), first.end(), paths.rbegin()->begin(), paths.rbegin()->end()).first;
  return std::string_view(first.begin(), same).rfind('/') + 1;
}

}  // namespace

void LogCollector::begin_file(const std::string& path, WallTime written) {
  path_ = family_ = path;
  age_ = strip_rotation(family_);
  written_ = written;
  ++files_;
  useful_ = false;
  line_ = garbled_ = other_lines_ = 0;
}

LogCollector::Stretch& LogCollector::stretch_for(const Key& key, std::string_view pid, Nanos time, bool restarts) {
  // Lines may be a little out of order, or all in reverse. A reboot goes back further.
  constexpr Nanos kDisorder = 20 * kSecond;
  constexpr std::ptrdiff_t kSideBySide = 64;
  std::vector<Stretch>& known = stretches_[key];
  const auto end = known.rbegin() + std::min(kSideBySide, std::ssize(known));
  const auto own =
      std::find_if(known.rbegin(), end, [&](const Stretch& s) { return s.file == files_ && s.pid == pid; });
  if (own != end && time >= own->latest_line - (restarts ? kSecond : kDisorder)) return *own;
  if (++stretch_count_ > kMaxStretches)
    throw Error("{}:{}: the logs hold more than {} clocks and restarts", path_, line_, kMaxStretches);
  known.push_back({std::string(pid), files_, age_, time, time});
  return known.back();
}

void LogCollector::add_line(std::string_view text) {
  ++line_;
  std::string flat;
  for (const std::string_view frame : {"{", "\x1e{", "data: {"}) {  // journalctl's json, json-seq and json-sse
    if (text.starts_with(frame) && flat.empty()) text = flat = flatten_json_line(text.substr(frame.size() - 1));
  }
  std::optional<LogLine> line = split_line(text, written_);
  if (!line) {
    other_lines_ += text.empty() ? 0 : 1;
    return;
  }
  if (line->uptime && line->program == "synce4l") {
    const std::string host(line->host.empty() ? std::filesystem::path(family_).stem().string() : line->host);
    levels_.read_message(host, {line->date ? line->date->ns : *line->uptime}, line->message) ? void(useful_ = true)
                                                                                             : void(++other_lines_);
    return;
  }
  LogEntry entry = line->uptime ? read_linuxptp_message(*line) : read_chrony_message(*line);
  if (entry.garbled && garbled_++ == 0) first_garbled_ = line_;
  const std::optional<Date> date = entry.date ? entry.date : line->date;
  const bool timed = !entry.program.empty() && (line->uptime || date);
  if (!entry.garbled && !(timed && (entry.sample || entry.event))) ++other_lines_;
  if (!timed) return;
  line->date = date;
  const Key key{line->host.empty() ? family_ : std::string(line->host), line->host.empty(), std::string(entry.program),
                entry.clock};
  // phc2sys names the clock in its samples only. What else it says holds for every clock that it steers.
  const std::vector<Key> steered = entry.sample ? std::vector<Key>() : clocks_under(key);
  for (const Key& named : steered) record(named, *line, entry);
  // A message that is neither a sample nor an event still shows that the daemon ran.
  if (steered.empty() && (entry.sample || entry.event || stretches_.contains(key)))
    record(key, *line, std::move(entry));
}

std::vector<LogCollector::Key> LogCollector::clocks_under(const Key& key) const {
  constexpr std::size_t kMostClocks = 32;
  std::vector<Key> keys;
  if (key.program != "phc2sys" && key.program != "ts2phc") return keys;
  for (auto at = stretches_.upper_bound(key); at != stretches_.end() && keys.size() < kMostClocks; ++at) {
    const Key& named = at->first;
    if (named.host != key.host || named.program != key.program || !named.clock.starts_with(key.clock)) break;
    keys.push_back(named);
  }
  return keys;
}

void LogCollector::record(const Key& key, const LogLine& line, LogEntry entry) {
  const std::optional<Date>& date = line.date;
  const Nanos time = line.uptime ? *line.uptime : date->ns;
  Stretch& stretch = stretch_for(key, line.pid, time, entry.event && entry.event->kind == EventKind::kRestart);
  // The latest date is the best, since the daemon may have stepped the clock that dates its log.
  if (date && (time >= stretch.last || !stretch.epoch)) {
    stretch.epoch = date->ns - time;
    stretch.vague_date = !date->zoned;
  }
  stretch.first = std::min(stretch.first, time);
  stretch.last = std::max(stretch.last, time);
  stretch.latest_line = time;
  if (entry.sample) {
    entry.sample->time = time;
    stretch.samples.push_back(*entry.sample);
  }
  // chrony's tracking log names its source on every line.
  if (entry.sample && entry.event && entry.event->kind == EventKind::kSource &&
      std::exchange(stretch.source, entry.event->detail) == entry.event->detail)
    entry.event.reset();
  if (entry.event) {
    entry.event->time = time;
    stretch.events.push_back(std::move(*entry.event));
  }
  useful_ = useful_ || entry.sample || entry.event;
  if (++entries_ > kMaxLogEntries)
    throw Error("{}:{}: the logs hold more than {} samples; give fewer at a time", path_, line_, kMaxLogEntries);
}

bool LogCollector::end_file() {
  if (garbled_ > 0) {
    warn(fmt::format("{}: left out {} with a sample that is cut short or garbled, the first at line {}", path_,
                     format_count(garbled_, "line"), first_garbled_));
  }
  if (useful_) ++useful_files_;
  skipped_[Skip::kBadLines] += garbled_;
  if (useful_) skipped_[Skip::kOtherLines] += other_lines_;
  return useful_;
}

Gathered LogCollector::finish() && {
  Gathered gathered{format_count(useful_files_, "log"), {}, {}, std::move(warnings_), skipped_};
  levels_.move_to(gathered);
  std::set<std::string> paths;
  for (auto& [key, stretches] : stretches_) {
    if (key.from_path) paths.insert(key.host);
    const auto silent = [](const Stretch& stretch) { return stretch.samples.empty(); };
    if (std::ranges::all_of(stretches, silent) && !clocks_under(key).empty()) stretches.clear();
  }
  const std::size_t folder = paths.empty() ? 0 : common_folder(paths);
  for (auto& [key, stretches] : stretches_) {
    Key shown = key;
    if (key.from_path) shown.host = useful_files_ == 1 ? "" : key.host.substr(folder);
    for (Series& series : join_stretches(shown, std::move(stretches))) gathered.series.push_back(std::move(series));
  }
  return gathered;
}

}  // namespace nccl_skew::timesync
