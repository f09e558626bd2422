#include "samples.h"

#include "nccl_skew/number.h"
#include "text/format.h"
#include "util/error.h"
#include "util/numbers.h"

namespace nccl_skew {

namespace {

using Sample = Samples::Sample;

// Some switches answer 0 once in a while, and then go on from where they were.
std::vector<Sample> without_blanks(const std::vector<Sample>& samples) {
  std::vector<Sample> kept;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const bool between = !kept.empty() && i + 1 < samples.size() && samples[i + 1].value >= kept.back().value;
    if (!between || samples[i].value >= kept.back().value) kept.push_back(samples[i]);
  }
  return kept;
}

// A count that falls has wrapped if that makes for a rise like its others. Else it was reset, and the rise is unknown.
std::optional<std::uint64_t> rise_between(std::uint64_t before, std::uint64_t after, double largest) {
  constexpr double kAnyRise = 1 << 16;
  if (after >= before) return after - before;
  const std::uint64_t wrapped = before <= UINT32_MAX ? static_cast<std::uint32_t>(after - before) : after - before;
  const std::uint64_t half = before <= UINT32_MAX ? UINT32_MAX / 2 : UINT64_MAX / 2;
  const bool plausible = as_real(wrapped) <= 2 * largest || (before > half && as_real(wrapped) <= kAnyRise);
  return only_if(plausible, wrapped);
}

}  // namespace

std::optional<std::uint64_t> count_in(std::string_view text) {
  if (const auto whole = parse_number<std::uint64_t>(text)) return whole;
  const double real = parse_number<double>(text).value_or(-1);
  if (std::isnan(real) || real < 0 || real > 0x1p64) return std::nullopt;
  return real < 0x1p64 ? static_cast<std::uint64_t>(real) : UINT64_MAX;
}

std::vector<Counter::Span> spans_of(Signal signal, const std::vector<Sample>& all) {
  constexpr Nanos kGapIntervals = 4;
  const std::vector<Sample> samples = is_depth(signal) ? all : without_blanks(all);
  std::vector<Nanos> intervals;
  double fastest = 0;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    intervals.push_back(samples[i].at - samples[i - 1].at);
    if (samples[i].value >= samples[i - 1].value)
      fastest = std::max(fastest, as_real(samples[i].value - samples[i - 1].value) / as_real(intervals.back()));
  }
  const Nanos usual = median(intervals);
  std::vector<Counter::Span> spans;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    const Sample& before = samples[i - 1];
    const Sample& now = samples[i];
    const bool gap = intervals[i - 1] / kGapIntervals > usual;
    if (is_depth(signal)) {
      spans.push_back({gap ? now.at - usual : before.at, now.at, as_real(now.value)});
    } else if (const auto rise = rise_between(before.value, now.value, fastest * as_real(intervals[i - 1]));
               rise && (!gap || rise == 0U)) {
      spans.push_back({before.at, now.at, as_real(*rise)});
    }
  }
  return spans;
}

void Samples::add(const Keys& keys, std::string_view path, WallTime at, std::string_view value) {
  constexpr std::size_t kLongestName = 256;
  if (keys.source.empty()) return;
  if (const auto label = label_of(path)) {
    // Some devices pad their names.
    value = trim_end(value, std::string_view(" \t\r\n\0", 5));
    (label == Label::kOwnName ? names_[keys.source]
     : label == Label::kPeer  ? neighbours_[{keys.source, keys.port}].peer
                              : neighbours_[{keys.source, keys.port}].peer_port) = value.substr(0, kLongestName);
  }
  const auto signal = signal_of(path);
  if (!signal || keys.port.empty()) return;
  const auto count = count_in(value);
  if (!count || at.ns <= 0) return void(++unreadable_);
  if (++count_ > kMost)
    throw Error("it has more than the limit of {} values; give only the files from the job's time",
                format_thousands(kMost));
  series_.try_emplace({keys.source, keys.port, keys.queue, leaf_of(path)}, Series{*signal})
      .first->second.samples.push_back({at, *count});
}

void Samples::keep(WallTime from, WallTime to) {
  for (auto& [key, series] : series_) {
    const Nanos error = clock_errors_[std::get<0>(key)];
    count_ -= std::erase_if(series.samples, [&](const Sample& s) { return s.at - error < from || s.at - error > to; });
  }
  std::erase_if(series_, [](const auto& entry) { return entry.second.samples.empty(); });
}

// Switches that were never given names all call themselves the same.
std::string Samples::name_of(const std::string& source) const {
  const auto own = names_.find(source);
  const auto same = [&](const auto& other) { return other.second == own->second; };
  return own != names_.end() && !own->second.empty() && std::ranges::count_if(names_, same) == 1 ? own->second : source;
}

SwitchTelemetry Samples::digest() {
  SwitchTelemetry telemetry;
  std::map<std::string, std::string> names;
  const auto ports_of = [&](const std::string& source) -> SwitchTelemetry::Ports& {
    if (!names.contains(source)) names[source] = name_of(source);
    return telemetry.switches[names[source]];
  };
  for (const auto& [place, port] : neighbours_) ports_of(place.first)[place.second] = port;
  for (auto& [key, series] : series_) {
    const auto& [source, port, queue, leaf] = key;
    std::ranges::stable_sort(series.samples, {}, &Sample::at);
    const auto repeated = std::unique(series.samples.begin(), series.samples.end(),
                                      [](const Sample& a, const Sample& b) { return a.at == b.at; });
    count_ -= static_cast<std::size_t>(series.samples.end() - repeated);
    series.samples.erase(repeated, series.samples.end());
    Counter counter{series.signal, queue, spans_of(series.signal, series.samples)};
    const Nanos error = clock_errors_[source];
    for (Counter::Span& span : counter.spans) span = {span.begin - error, span.end - error, span.value};
    ports_of(source)[port].counters.push_back(std::move(counter));
  }
  for (const auto& [source, error] : clock_errors_) {
    if (error != 0)
      telemetry.warnings.push_back(
          fmt::format("the clock of switch {} is {} {}, by when its counters came; that is corrected", name_of(source),
                      format_duration(std::abs(error)), error > 0 ? "ahead" : "behind"));
  }
  if (unreadable_ > 0)
    telemetry.warnings.push_back(
        fmt::format("the telemetry has {} with no count or no time", format_count(unreadable_, "value")));
  return telemetry;
}

}  // namespace nccl_skew
