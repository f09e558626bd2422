#include "read_plan.h"

#include <utility>

#include "util/numbers.h"

namespace nccl_skew {
namespace {

constexpr Nanos kEver = Nanos{1} << 61;
constexpr Nanos kLongestPause = 2 * kSecond;  // between two parts that follow each other
constexpr Nanos kEdge = kSecond;              // within which one rank may have an operation that another lacks
constexpr Nanos kLead = 5 * kSecond;          // of clock evidence and open operations, before what is asked for

// Hosts' raw clocks drift apart by seconds a day, and their system clocks do not. So those tell the drift.
class Timetable {
 public:
  Timetable(const RecordedJob& recorded, const TraceIndex& traces) : hosts_(recorded.job.hosts), rates_(hosts_.size()) {
    constexpr double kMostDrift = 200e-6;  // more is a step of the system clock
    for (const Stream& stream : recorded.streams) {
      const ProcessFiles& process_files = traces.streams.at(stream.id);
      const auto& last = process_files.detail.empty() ? std::nullopt : process_files.detail.back().last;
      if (!last || !last->system_clock) continue;
      const double rate = as_real(last->system_clock->before - process_files.born) /
                              as_real(last->system_clock->value - process_files.born_utc) -
                          1;
      if (std::abs(rate) < kMostDrift) rates_[stream.host] = rate;
    }
  }

  double first_rate() const { return rates_[0]; }
  Nanos drift(Index host, Nanos time) const { return to_nanos((rates_[host] - rates_[0]) * as_real(time)); }
  Nanos job_time(Index host, RawTime raw) const {
    const Nanos rough = to_nanos(as_real(raw - hosts_[host].origin));
    return rough - drift(host, rough);
  }
  RawTime raw_time(Index host, Nanos time) const { return hosts_[host].origin + time + drift(host, time); }

 private:
  std::vector<Host> hosts_;
  std::vector<double> rates_;
};

bool follows_gap(const std::vector<Part>& process_files, std::size_t i) {
  return i == 0 ? !process_files[i].from_start
                : process_files[i].first.begin - process_files[i - 1].end() > kLongestPause;
}

// The first chunk is that after the last heartbeat before `begin`. With no `end`, it goes on as the file grows.
void add_reads(const std::vector<Part>& process_files, std::optional<RawTime> begin, std::optional<RawTime> end,
               std::vector<PlannedRead>& reads) {
  const auto offset_of = [](const Part& part, RawTime time) {
    return seek(part.body, [&](const SeekPoint& point) { return point.header.end >= time; });
  };
  bool first = true;
  for (std::size_t i = 0; i < process_files.size(); ++i) {
    const Part& part = process_files[i];
    if ((begin && part.end() < *begin && i + 1 < process_files.size()) || (end && part.first.end > *end)) continue;
    reads.push_back({{part.body.path, begin && part.first.end < *begin ? offset_of(part, *begin) : part.body.begin,
                      end && part.end() > *end ? offset_of(part, *end) : UINT64_MAX},
                     std::exchange(first, false) || follows_gap(process_files, i)});
  }
}

// When the process last enqueued an operation, to within a heartbeat.
std::optional<RawTime> last_activity(const std::vector<Part>& process_files) {
  const auto& last = process_files.back().last;
  if (!last) return std::nullopt;
  const auto quiet = [&](const SeekPoint& point) { return point.heartbeat.operations >= last->heartbeat.operations; };
  const auto part = std::ranges::find_if(process_files, [&](const Part& v) { return v.last && quiet(*v.last); });
  const auto point = first_seek_point({part->body.path, seek(part->body, quiet)});
  return point ? std::optional(point->header.end) : std::nullopt;
}

// A hang is diagnosed from how it began, and a dead process from how it ended, however long ago those were.
std::vector<PlannedRead> reads_since(const std::vector<Part>& process_files, RawTime begin) {
  constexpr Nanos kOnset = 15 * kSecond;
  std::vector<PlannedRead> reads;
  begin = std::min(begin, process_files.back().end()) - kLead;
  if (const auto active = last_activity(process_files); active && *active + kOnset < begin) {
    add_reads(process_files, *active - kLead, *active + kOnset, reads);
  } else if (active) {
    begin = std::min(begin, *active - kLead);
  }
  add_reads(process_files, begin, std::nullopt, reads);
  return reads;
}

std::vector<Stretch> outside(std::vector<Stretch> holes) {
  std::ranges::sort(holes, {}, &Stretch::begin);
  std::vector<Stretch> rest;
  Nanos from = -kEver;
  for (const Stretch& hole : holes) {
    if (hole.begin > from) rest.push_back({from, hole.begin});
    from = std::max(from, hole.end);
  }
  if (!holes.empty()) rest.push_back({from, kEver});
  return rest;
}

}  // namespace

std::vector<std::vector<PlannedRead>> plan_reads(RecordedJob& recorded, const TraceIndex& traces,
                                                 std::optional<Nanos> last) {
  const Timetable timetable(recorded, traces);
  std::vector<Stretch> holes;
  Nanos end = 0;
  for (const Stream& stream : recorded.streams) {
    const auto& process_files = traces.streams.at(stream.id).detail;
    const auto time = [&](RawTime raw) { return timetable.job_time(stream.host, raw); };
    for (std::size_t i = 0; i < process_files.size(); ++i) {
      if (follows_gap(process_files, i))
        holes.push_back(
            {i == 0 ? -kEver : time(process_files[i - 1].end()) - kEdge, time(process_files[i].first.end) + kEdge});
      end = std::max(end, time(process_files[i].end()));
    }
  }
  const Nanos begin = last ? end - *last : 0;
  if (begin > 0) holes.push_back({-kEver, begin});
  Job& job = recorded.job;
  job.drift = timetable.first_rate();
  job.detail = outside(std::move(holes));

  std::vector<std::vector<PlannedRead>> plan;
  for (const Stream& stream : recorded.streams) {
    const ProcessFiles& process_files = traces.streams.at(stream.id);
    std::vector<PlannedRead>& reads = plan.emplace_back();
    if (!traces.has(process_files)) continue;
    if (begin > 0) {
      if (!process_files.detail.empty())
        reads = reads_since(process_files.detail, timetable.raw_time(stream.host, begin));
      continue;
    }
    for (const Extent& summaries : process_files.summaries) reads.push_back({summaries});
    add_reads(process_files.detail, std::nullopt, std::nullopt, reads);
  }
  for (Index host = 0; host < job.hosts.size() && begin > 0; ++host)
    job.hosts[host].origin = job.hosts[host].origin + timetable.drift(host, begin);
  return plan;
}

}  // namespace nccl_skew
