#include "audit.h"

#include <filesystem>
#include <utility>

#include "parallel/threads.h"
#include "text/format.h"
#include "text/text_file.h"

namespace nccl_skew::timesync {

namespace {

constexpr Nanos kLongestInterval = 3 * kSecond;

// Each second counts by its reading. Lengths are by the raw clock, which nobody can set.
class Tally {
 public:
  Tally(const AuditSettings& settings, HostAudit& host) : settings_(settings), host_(host) {}

  void add(const Reading& reading, bool after_stop) {
    if (reading.raw_ns == last_.raw_ns && reading.at_ns == last_.at_ns) return;  // a closing entry repeats one
    const Reading before = std::exchange(last_, reading);
    const WallTime at = reading.at();
    if (at < settings_.from.value_or(at) || at > settings_.to.value_or(at)) return;
    const Nanos interval = wrapping_sub(reading.raw_ns.value_or(0), before.raw_ns.value_or(0));
    const bool goes_on = host_.first && !after_stop && interval > 0 && interval <= kLongestInterval;
    if (host_.first && !goes_on)
      host_.gaps.push_back({host_.last, at, after_stop ? "the watcher was stopped" : "nothing was recorded"});
    if (!host_.first) host_.first = at;
    host_.last = at;
    const Nanos length = goes_on ? interval : 0;
    host_.watched += length;
    note_route(reading, length);
    const std::string why = doubt_of(reading);
    if (why.empty()) host_.within += length;
    if (!why.empty() && !(goes_on && why == why_)) host_.excursions.push_back({goes_on ? before.at() : at, at, why});
    if (!why.empty())
      host_.excursions.back() = {host_.excursions.back().begin, at, why,
                                 std::max(host_.excursions.back().worst, reading.error_ns)};
    why_ = why;
  }

 private:
  std::string doubt_of(const Reading& reading) const {
    for (const TimeFinding& found : breaches_in(reading, settings_.policy)) {
      if (voids_the_time(found.kind) || found.kind == Breach::kSourceQuality) return std::string(name_of(found.kind));
    }
    if (reading.error_ns && *reading.error_ns <= settings_.limit) return "";
    if (!reading.follows()) return "lost_source";
    if (reading.path_growth_ns > settings_.limit) return "delay_attack";
    return std::abs(as_real(reading.offset_ns.value_or(0))) > as_real(settings_.limit) ? "offset" : "not_shown";
  }

  void note_route(const Reading& reading, Nanos length) {
    constexpr std::size_t kMostRoutes = 100;
    const auto key = [](const Reading& r) {
      return std::tie(r.daemon, r.source, r.clock_class, r.steps_removed, r.time_source, r.traceable, r.authentication);
    };
    if (!reading.follows()) return;
    const auto known =
        std::ranges::find_if(host_.routes, [&](const Route& route) { return key(route.first) == key(reading); });
    if (known != host_.routes.end()) {
      known->time += length;
    } else if (host_.routes.size() < kMostRoutes) {
      host_.routes.push_back({reading, length});
    }
  }

  const AuditSettings& settings_;
  HostAudit& host_;
  Reading last_;
  std::string why_;
};

class Verifier {
 public:
  Verifier(const HostRecord& record, const AuditSettings& settings)
      : record_(record), settings_(settings), keys_(record.keyring()) {}

  HostAudit run() && {
    if (!record_.is_enrolled())
      fault(fmt::format("there is no {}, so nothing says whose record this is", record_.keys_path()));
    const std::vector<std::string> files = record_.files();
    for (const std::string& path : record_.is_enrolled() ? files : std::vector<std::string>())
      read(path, path == files.back());
    if (files.empty()) fault("missing: it has a key, but no record");
    if (const auto head = head_; head && head->first > kept_from_ && head->second > settings_.from.value_or(WallTime{}))
      fault(fmt::format("missing: the record starts at entry {}, and only those before {} were removed for their age",
                        head->first, kept_from_));
    if (unsaid_ > 0) host_.faults.push_back(fmt::format("and {} more", unsaid_));
    return std::move(host_);
  }

 private:
  void fault(std::string text) {
    constexpr std::size_t kMostFaults = 20;
    host_.faults.size() < kMostFaults ? host_.faults.push_back(std::move(text)) : void(++unsaid_);
  }

  void read(const std::string& path, bool is_last) {
    const std::string name = std::filesystem::path(path).filename();
    try {
      const std::string text = TextFile(path).read_all(64 << 20);
      std::string_view rest = text;
      for (int number = 1; !rest.empty(); ++number) {
        std::string_view line = rest.substr(0, rest.find('\n'));
        const bool whole = line.size() < rest.size();
        rest.remove_prefix(line.size() + (whole ? 1 : 0));
        line = trim_end(line, "\r \t");
        // A watcher may be writing its last line just now.
        if (!line.empty() && (whole || !is_last || line.ends_with("]}")))
          take(line, fmt::format("{}:{}", name, number));
      }
    } catch (const Error& error) {
      fault(fmt::format("altered: {}: {}", name, error.what()));
    }
  }

  void take(std::string_view line, const std::string& where) {
    Entry entry;
    try {
      entry = read_entry(line);
    } catch (const Error& error) {
      damaged_ = true;
      return fault(fmt::format("altered: {}: {}", where, error.what()));
    }
    const std::string objection = keys_.objection_to(entry);
    if (!objection.empty()) fault(fmt::format("untrusted: {}: {}", where, objection));
    if (last_ && entry.place <= *last_)
      return fault(
          fmt::format("reordered: {}: entry {} comes after entry {}", where, entry.place.number, last_->number));
    check_link(entry, where);
    last_ = entry.place;
    host_.last_hash = hash_of_line(line);
    if (!objection.empty()) return;
    ++host_.entries;
    host_.keys.insert(entry.key);
    if (entry.place.chain == first_chain_) kept_from_ = std::max(kept_from_, entry.kept_from);
    for (const Reading& reading : entry.readings) tally_.add(reading, std::exchange(host_.closed, false));
    host_.closed = entry.closed;
    host_.ends = entry.readings.back().at();
  }

  void check_link(const Entry& entry, const std::string& where) {
    const std::int64_t expected = last_ && last_->chain == entry.place.chain ? last_->number + 1 : 0;
    if (std::exchange(damaged_, false)) return;
    if (!last_) {
      first_chain_ = entry.place.chain;
      head_ = {entry.place.number, entry.readings.front().at()};
    } else if (entry.place.number != expected) {
      fault(fmt::format("missing: {}: entries {} to {} are not before it", where, expected, entry.place.number - 1));
    } else if (expected > 0 && entry.previous != host_.last_hash) {
      fault(fmt::format("altered: {}: it does not follow from the entry before it", where));
    } else if (expected == 0 && !host_.closed) {
      fault(fmt::format("missing: {}: a new chain begins, and the one before it was not closed", where));
    }
  }

  const HostRecord& record_;
  const AuditSettings& settings_;
  const Keyring keys_;
  HostAudit host_{record_.host()};
  Tally tally_{settings_, host_};
  std::optional<Place> last_;
  std::optional<std::pair<std::int64_t, WallTime>> head_;
  std::int64_t first_chain_ = 0;
  std::int64_t kept_from_ = 0;
  bool damaged_ = false;
  std::uint64_t unsaid_ = 0;
};

}  // namespace

Audit audit(const std::vector<HostRecord>& records, const AuditSettings& settings) {
  constexpr Nanos kLongestDelay = 30 * kSecond;  // of a running watcher's last entry
  Audit result{settings, {}, {}, std::vector<HostAudit>(records.size())};
  parallel_for(records.size(), [&](std::size_t i) { result.hosts[i] = Verifier(records[i], settings).run(); });
  for (const HostAudit& host : result.hosts) {
    if (host.first) result.from = result.from ? std::min(result.from, host.first) : host.first;
    result.to = std::max(result.to, host.last);
  }
  result.from = settings.from.value_or(result.from);
  result.to = std::min(settings.to.value_or(result.to), std::max(system_now(), result.to));
  for (HostAudit& host : result.hosts) {
    const WallTime first = host.first ? host.first : result.to;
    if (first - result.from > kLongestInterval)
      host.gaps.insert(host.gaps.begin(), {result.from, first, "nothing was recorded"});
    if (host.first && result.to - host.last > kLongestInterval)
      host.gaps.push_back({host.last, result.to, host.closed ? "the watcher was stopped" : "nothing was recorded"});
    // A chain cannot show that its own end was cut off, unless it was closed.
    if (host.entries > 0 && !host.closed &&
        std::max(result.to, settings.to ? result.to : system_now()) - host.ends > kLongestDelay)
      host.faults.push_back(
          fmt::format("missing: the record ends at {} and was not closed: its end was removed, or its watcher died",
                      format_utc(host.ends)));
  }
  return result;
}

}  // namespace nccl_skew::timesync
