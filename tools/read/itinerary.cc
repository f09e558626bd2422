#include "read/itinerary.h"

#include <utility>

#include "model/numbers.h"

namespace nccl_skew {
namespace {

constexpr Nanos kEver = Nanos{1} << 61;
constexpr Nanos kLongestPause = 2 * kSecond;  // between two parts that follow each other
constexpr Nanos kEdge = kSecond;              // within which one rank may have an operation that another lacks
constexpr Nanos kLead = 5 * kSecond;          // of clock evidence and open operations, before what is asked for

// Hosts' raw clocks drift apart by seconds a day, and their system clocks do not. So those tell the drift.
class Timetable {
 public:
  Timetable(const RecordedJob& recorded, const Shelf& shelf) : hosts_(recorded.job.hosts), rates_(hosts_.size()) {
    constexpr double kMostDrift = 200e-6;  // more is a step of the system clock
    for (const Stream& stream : recorded.streams) {
      const Volumes& volumes = shelf.streams.at(stream.id);
      const auto& last = volumes.detail.empty() ? std::nullopt : volumes.detail.back().last;
      if (!last || !last->system_clock) continue;
      const double rate =
          as_real(last->system_clock->before - volumes.born) / as_real(last->system_clock->value - volumes.born_utc) -
          1;
      if (std::abs(rate) < kMostDrift) rates_[stream.host] = rate;
    }
  }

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

bool follows_gap(const std::vector<Volume>& volumes, std::size_t i) {
  return i == 0 ? !volumes[i].from_start : volumes[i].first.begin - volumes[i - 1].end() > kLongestPause;
}

// The first chunk is that after the last heartbeat before `begin`. With no `end`, it goes on as the file grows.
void add_legs(const std::vector<Volume>& volumes, std::optional<RawTime> begin, std::optional<RawTime> end,
              std::vector<Leg>& legs) {
  const auto offset_of = [](const Volume& volume, RawTime time) {
    return seek(volume.body, [&](const Landmark& landmark) { return landmark.header.end >= time; });
  };
  bool first = true;
  for (std::size_t i = 0; i < volumes.size(); ++i) {
    const Volume& volume = volumes[i];
    if ((begin && volume.end() < *begin && i + 1 < volumes.size()) || (end && volume.first.end > *end)) continue;
    legs.push_back(
        {{volume.body.path, begin && volume.first.end < *begin ? offset_of(volume, *begin) : volume.body.begin,
          end && volume.end() > *end ? offset_of(volume, *end) : UINT64_MAX},
         std::exchange(first, false) || follows_gap(volumes, i)});
  }
}

// When the process last enqueued an operation, to within a heartbeat.
std::optional<RawTime> last_activity(const std::vector<Volume>& volumes) {
  const auto& last = volumes.back().last;
  if (!last) return std::nullopt;
  const auto quiet = [&](const Landmark& landmark) {
    return landmark.heartbeat.operations >= last->heartbeat.operations;
  };
  const auto volume =
      std::find_if(volumes.begin(), volumes.end(), [&](const Volume& v) { return v.last && quiet(*v.last); });
  const auto landmark = first_landmark({volume->body.path, seek(volume->body, quiet)});
  return landmark ? std::optional(landmark->header.end) : std::nullopt;
}

// A hang is diagnosed from how it began, and a dead process from how it ended, however long ago those were.
std::vector<Leg> legs_since(const std::vector<Volume>& volumes, RawTime begin) {
  constexpr Nanos kOnset = 15 * kSecond;
  std::vector<Leg> legs;
  begin = std::min(begin, volumes.back().end()) - kLead;
  if (const auto active = last_activity(volumes); active && *active + kOnset < begin) {
    add_legs(volumes, *active - kLead, *active + kOnset, legs);
  } else if (active) {
    begin = std::min(begin, *active - kLead);
  }
  add_legs(volumes, begin, std::nullopt, legs);
  return legs;
}

std::vector<Stretch> outside(std::vector<Stretch> holes) {
  std::sort(holes.begin(), holes.end(), [](const Stretch& a, const Stretch& b) { return a.begin < b.begin; });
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

std::vector<std::vector<Leg>> plan_itinerary(RecordedJob& recorded, const Shelf& shelf, std::optional<Nanos> last) {
  const Timetable timetable(recorded, shelf);
  std::vector<Stretch> holes;
  Nanos end = 0;
  for (const Stream& stream : recorded.streams) {
    const auto& volumes = shelf.streams.at(stream.id).detail;
    const auto time = [&](RawTime raw) { return timetable.job_time(stream.host, raw); };
    for (std::size_t i = 0; i < volumes.size(); ++i) {
      if (follows_gap(volumes, i))
        holes.push_back({i == 0 ? -kEver : time(volumes[i - 1].end()) - kEdge, time(volumes[i].first.end) + kEdge});
      end = std::max(end, time(volumes[i].end()));
    }
  }
  const Nanos begin = last ? end - *last : 0;
  if (begin > 0) holes.push_back({-kEver, begin});
  Job& job = recorded.job;
  job.detail = outside(std::move(holes));

  std::vector<std::vector<Leg>> itinerary;
  for (const Stream& stream : recorded.streams) {
    const Volumes& volumes = shelf.streams.at(stream.id);
    std::vector<Leg>& legs = itinerary.emplace_back();
    if (!shelf.has(volumes)) continue;
    if (begin > 0) {
      if (!volumes.detail.empty()) legs = legs_since(volumes.detail, timetable.raw_time(stream.host, begin));
      continue;
    }
    for (const Extent& summaries : volumes.summaries) legs.push_back({summaries});
    add_legs(volumes.detail, std::nullopt, std::nullopt, legs);
  }
  for (Index host = 0; host < job.hosts.size() && begin > 0; ++host)
    job.hosts[host].origin = job.hosts[host].origin + timetable.drift(host, begin);
  return itinerary;
}

}  // namespace nccl_skew
