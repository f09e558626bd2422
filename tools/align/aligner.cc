#include "align/aligner.h"

#include "align/constraints.h"
#include "align/estimate.h"
#include "align/timelines.h"

namespace nccl_skew {
namespace {

constexpr int kInstants = 17;
constexpr int kKnots = 7;  // moments at which the shortest paths are found

Segment split_off(Segment& segment, std::size_t first) {
  Segment rest;
  const auto from = segment.operations.begin() + static_cast<std::ptrdiff_t>(first);
  rest.operations.assign(std::make_move_iterator(from), std::make_move_iterator(segment.operations.end()));
  segment.operations.erase(from, segment.operations.end());
  const auto wires = std::partition_point(segment.wires.begin(), segment.wires.end(),
                                          [&](const Wire& w) { return w.operation < first; });
  rest.wires.assign(wires, segment.wires.end());
  segment.wires.erase(wires, segment.wires.end());
  for (Wire& wire : rest.wires) wire.operation -= static_cast<Index>(first);
  return rest;
}

}  // namespace

// The alignment of one segment.
class Aligner::Pass {
 public:
  Pass(const Aligner& aligner, Segment& segment, const Evidence& evidence)
      : job_(aligner.job_),
        origins_(aligner.origins_),
        evidence_(evidence),
        segment_(segment),
        lines_(build_timelines(job_, origins_, evidence, segment)),
        middle_((lines_.begin + lines_.end) / 2),
        stability_(job_.imported ? kSteeredClocks : kCrystals),
        shifts_(job_.ranks.size()) {
    for (Index host = 0; host < job_.hosts.size(); ++host) {
      if (lines_.hosts_present[host]) present_.push_back(host);
    }
    out_.hosts.resize(job_.hosts.size());
    out_.ranks.resize(job_.ranks.size());
    if (present_.empty()) {
      hosts_.resize(job_.hosts.size());
      return;
    }
    estimate(aligner.known_offsets_);
    place_events();
    set_aside_acausal(segment_);
    bound();
    place_events();
    describe();
  }

  Alignment result() { return std::move(out_); }
  RawTime origin_at_end(Index host) const {
    return origins_[host] - to_nanos(hosts_[host].correction.at(lines_.end - middle_));
  }

 private:
  double job_time(Index host, double rough) const { return rough + hosts_[host].correction.at(rough - middle_); }
  double job_time(Index host, RawTime time) const { return job_time(host, as_real(time - origins_[host])); }
  double job_time(Index rank, GpuTime stamp) const {
    const Index host = job_.ranks[rank].host;
    return job_time(host, lines_.timers[rank]->raw_after(origins_[host], stamp)) - shifts_[rank];
  }
  RawTime raw_time(Index host, double time) const {
    const Line& line = hosts_[host].correction;
    return origins_[host] + to_nanos(middle_ + (time - middle_ - line.value) / (1 + line.slope));
  }
  HostClock::Reading read_clock(Index host, double time) const {
    return lines_.clocks[host].read(raw_time(host, time));
  }
  double clock_ahead(Index host, Index other, double time) const {
    return as_real(read_clock(host, time).value - read_clock(other, time).value);
  }

  void estimate(const std::vector<double>& known_offsets) {
    const Index anchor = present_.front();
    const auto clock_at_middle = [&](Index host) {
      return lines_.clocks[host].read(origins_[host] + to_nanos(middle_)).value;
    };
    std::vector<Series> series = exit_series(job_, segment_);
    for (Series& one : one_way_series(job_, segment_)) series.push_back(std::move(one));
    std::vector<bool> evident(job_.hosts.size());
    for (const Series& one : series) evident[one.from] = evident[one.to] = true;

    std::vector<Line> priors(job_.hosts.size());
    for (const Index host : present_) {
      priors[host] = {as_real(clock_at_middle(host) - clock_at_middle(anchor)) -
                          (evident[host] ? 0 : known_offsets[host] - known_offsets[anchor]),
                      lines_.clocks[host].rate() - lines_.clocks[anchor].rate()};
    }
    hosts_ = estimate_hosts(series, priors, middle_, job_.imported ? kInfinity : kCrystals.drift);
    const Line own = hosts_[anchor].correction;
    for (const Index host : present_)
      hosts_[host].correction = {hosts_[host].correction.value - own.value, hosts_[host].correction.slope - own.slope};
  }

  void place_events() {
    begin_ = kInfinity;
    end_ = -kInfinity;
    for (Operation& operation : segment_.operations) {
      for (Visit& visit : operation.visits) {
        if (!visit.usable()) continue;
        visit.arrival = to_nanos(job_time(visit.rank, visit.start));
        visit.ready = to_nanos(job_time(visit.rank, visit.all_started));
        visit.leave = to_nanos(job_time(visit.rank, visit.stop));
        if (visit.launched) visit.launch = to_nanos(job_time(job_.ranks[visit.rank].host, visit.launched));
        begin_ = std::min(begin_, as_real(visit.arrival));
        end_ = std::max(end_, as_real(visit.leave));
      }
    }
    if (begin_ > end_) begin_ = end_ = middle_;
    for (Wire& wire : segment_.wires) {
      wire.begin = to_nanos(job_time(job_.ranks[wire.from].host, wire.ready));
      wire.end = to_nanos(job_time(job_.ranks[wire.to].host, wire.arrived));
    }
  }

  void choose_reference() {
    std::vector<double> ahead;
    ahead.reserve(present_.size());
    for (const Index host : present_) ahead.push_back(clock_ahead(host, present_.front(), end_));
    out_.reference = present_[median_position(ahead)];
  }

  Interval timer_error(Index rank, double time) const {
    return lines_.timers[rank]->error_at(raw_time(job_.ranks[rank].host, time));
  }

  // Knots go where operations are, since bounds are tight only between pieces of evidence.
  double knot_time(int knot) const {
    const double share = 0.08 + 0.84 * knot / (kKnots - 1);
    const auto& operations = segment_.operations;
    for (auto i = static_cast<std::size_t>(share * as_real(operations.size())); i < operations.size(); ++i) {
      if (operations[i].visits.front().usable()) return as_real(operations[i].visits.front().leave);
    }
    return end_;
  }

  // An error is the estimate minus the truth, so it moves by as much as the estimates do, beside the clocks themselves.
  void allow_for_estimates() {
    Interval rates{0, 0};
    const auto include = [&](double rate) { rates = {std::min(rates.lower, rate), std::max(rates.upper, rate)}; };
    for (Index rank = 0; rank < job_.ranks.size(); ++rank) {
      if (!lines_.timers[rank]) continue;
      const Index host = job_.ranks[rank].host;
      include(hosts_[host].correction.slope);
      include(hosts_[host].correction.slope - lines_.timers[rank]->rate());
      bend_ = std::max(bend_, lines_.timers[rank]->bend(raw_time(host, begin_), raw_time(host, end_)));
    }
    stability_.drift += rates.upper - rates.lower;
  }

  void bound() {
    choose_reference();
    allow_for_estimates();
    const std::size_t clocks = job_.hosts.size() + job_.ranks.size();
    Causality causality(clocks, begin_, end_, stability_);
    const double fuzz =
        job_.imported ? 2 * kImportedStampError : 2 * bend_;  // those errors are not smooth, so each edge carries them
    add_constraints(
        job_, segment_, out_.reference,
        [&](Index rank, GpuTime stamp) { return job_time(rank, stamp + lines_.timers[rank]->tick()) + fuzz; },
        causality);

    errors_.assign(clocks, {.stability = stability_});
    std::vector<double> knots(kKnots);
    for (int knot = 0; knot < kKnots; ++knot) knots[knot] = knot_time(knot);
    std::sort(knots.begin(), knots.end());
    for (const double time : knots) {
      std::vector<Causality::Edge> timers;
      for (Index rank = 0; rank < job_.ranks.size(); ++rank) {
        if (!lines_.timers[rank]) continue;
        const Interval error = job_.imported ? Interval{0, 0} : timer_error(rank, time);
        timers.push_back({job_.ranks[rank].host, gpu_clock(job_, rank), error.upper});
        timers.push_back({gpu_clock(job_, rank), job_.ranks[rank].host, -error.lower});
      }
      const std::vector<Interval> errors = causality.errors_at(time, out_.reference, std::move(timers));
      out_.contradictory = out_.contradictory || errors.empty();
      for (std::size_t clock = 0; clock < errors.size(); ++clock) {
        if (std::isfinite(errors[clock].lower)) errors_[clock].floor.push_back({time, errors[clock].lower});
        if (std::isfinite(errors[clock].upper)) errors_[clock].ceiling.push_back({time, errors[clock].upper});
      }
    }
    if (out_.contradictory) errors_.assign(clocks, {});
    find_violations(causality);
    obey_bounds();
  }

  void find_violations(const Causality& causality) {
    const auto host_of = [&](Index clock) {
      return clock < job_.hosts.size() || !job_.imported ? clock : job_.ranks[clock - job_.hosts.size()].host;
    };
    causality.for_each([&](Index from_clock, Index to_clock, const Point& point) {
      const Index from = host_of(from_clock);
      const Index to = host_of(to_clock);
      if (from >= job_.hosts.size() || to >= job_.hosts.size() || !lines_.hosts_present[from] ||
          !lines_.hosts_present[to])
        return;
      const double size = clock_ahead(from, to, point.time) - point.value - read_clock(from, point.time).error -
                          read_clock(to, point.time).error;
      if (size > 0) out_.violations.push_back({from, to, to_nanos(point.time), size});
    });
  }

  // Moves an estimate that causality rules out. Returns how far, and moves its bounds along.
  static double move_inside(Corridor& errors, double wanted, bool to_middle) {
    Interval allowed;
    for (const Point& point : errors.floor) allowed.lower = std::max(allowed.lower, point.value);
    for (const Point& point : errors.ceiling) allowed.upper = std::min(allowed.upper, point.value);
    const bool outside = wanted < allowed.lower || wanted > allowed.upper;
    const bool halfway = outside && allowed.finite() && (to_middle || allowed.lower > allowed.upper);
    const double shift =
        halfway ? (allowed.lower + allowed.upper) / 2 : std::min(std::max(wanted, allowed.lower), allowed.upper);
    for (Point& point : errors.floor) point.value -= shift;
    for (Point& point : errors.ceiling) point.value -= shift;
    return shift;
  }

  void obey_bounds() {
    std::vector<double> moved(job_.hosts.size());
    for (const Index host : present_) {
      moved[host] = move_inside(errors_[host], 0, std::isinf(hosts_[host].doubt));
      hosts_[host].correction.value -= moved[host];
      // Evidence that causality overruled was worse than it looked, and no longer says where in the bounds the truth
      // is.
      if (const Interval range = errors_[host].at((begin_ + end_) / 2);
          std::abs(moved[host]) > kMicrosecond && range.finite())
        hosts_[host].doubt = std::max({hosts_[host].doubt, std::abs(moved[host]), (range.upper - range.lower) / 8});
    }
    for (Index rank = 0; rank < job_.ranks.size(); ++rank) {
      const double with_host = moved[job_.ranks[rank].host];
      shifts_[rank] = move_inside(errors_[gpu_clock(job_, rank)], with_host, false) - with_host;
    }
  }

  Offset clock_offset(Index host, double time) const {
    if (host == out_.reference) return {0, {0, 0}};
    const HostClock::Reading own = read_clock(host, time);
    const HostClock::Reading reference = read_clock(out_.reference, time);
    const Interval error = errors_[host].at(time);
    return {own.value - reference.value, error.widened(own.error + reference.error + 2)};
  }

  void describe_host(Index host) {
    HostAlignment& row = out_.hosts[host];
    row.present = true;
    row.source = lines_.clocks[host].source();
    row.doubt = hosts_[host].doubt;
    for (const Nanos time : out_.instants) {
      row.offsets.push_back(clock_offset(host, as_real(time)));
      row.raw.push_back(raw_time(host, as_real(time)));
    }
    row.statuses = evidence_.statuses[host];
    for (const HostClock::Step& step : lines_.clocks[host].steps())
      row.steps.push_back({to_nanos(job_time(host, step.at)), step.size});
    for (const trace::SyncStatus& status : evidence_.statuses[host]) {
      const bool newer = row.status == nullptr || (status.at > row.status->at && job_time(host, status.at) <= end_);
      if (status.source == row.source && newer) row.status = &status;
    }
  }

  void describe_rank(Index rank) {
    RankAlignment& row = out_.ranks[rank];
    const Index host = job_.ranks[rank].host;
    const TimerMap& timer = *lines_.timers[rank];
    const double middle = (begin_ + end_) / 2;
    row.present = true;
    row.error = errors_[gpu_clock(job_, rank)].at(middle).widened(job_.imported ? kImportedStampError
                                                                                : as_real(timer.tick()) + bend_);
    row.host_error = (timer_error(rank, middle) + -shifts_[rank]).widened(as_real(timer.tick()));
    if (lines_.from_cupti[rank]) {
      const auto cover = [&](Interval& error, Interval more) {
        more = (more + -shifts_[rank]).widened(kImportedStampError);
        error = {std::min(error.lower, more.lower), std::max(error.upper, more.upper)};
      };
      cover(row.error, errors_[host].at(middle));
      cover(row.host_error, {0, 0});
    }
    if (timer.is_identity()) return;
    const RawTime end = raw_time(host, end_);
    const HostClock::Reading clock = lines_.clocks[host].read(end);
    row.timer_offset = {wrapping_sub(timer.offset_at(end), wrapping_sub(clock.value.ns, end.ns)),
                        timer.error_at(end).widened(clock.error)};
    row.timer_offset_at = clock.value;
    for (const TimerPiece& piece : lines_.pieces[rank]) {
      if (piece.step != 0) row.steps.push_back({to_nanos(job_time(host, piece.begin)), piece.step});
    }
  }

  void describe() {
    for (int i = 0; i < kInstants; ++i)
      out_.instants.push_back(to_nanos(begin_ + (end_ - begin_) * i / (kInstants - 1)));
    for (const Index host : present_) describe_host(host);
    for (Index rank = 0; rank < job_.ranks.size(); ++rank) {
      if (lines_.timers[rank]) describe_rank(rank);
    }
    // From here on a wire begins when both ends were ready, which is what its link is judged by.
    for (Wire& wire : segment_.wires) {
      if (wire.free) wire.begin = std::max(wire.begin, to_nanos(job_time(job_.ranks[wire.to].host, wire.free)));
    }
  }

  const Job& job_;
  const std::vector<RawTime>& origins_;
  const Evidence& evidence_;
  Segment& segment_;
  Timelines lines_;
  double middle_;
  Stability stability_;
  std::vector<Index> present_;
  std::vector<HostEstimate> hosts_;
  std::vector<double> shifts_;    // of a GPU against its host, where causality demands one
  std::vector<Corridor> errors_;  // estimated minus true job time, by clock
  double bend_ = 0;               // the most that a probed timer's estimate strays from a straight line
  double begin_ = 0;
  double end_ = 0;
  Alignment out_;
};

Aligner::Aligner(const Job& job) : job_(job), known_offsets_(job.hosts.size()) {
  for (const Host& host : job.hosts) origins_.push_back(host.origin);
}

std::optional<Segment> Aligner::split_at_jump(Segment& segment, const Evidence& evidence) const {
  const auto& operations = segment.operations;
  std::size_t first = operations.size();
  if (job_.imported) {
    build_timelines(job_, origins_, evidence, segment);
    const auto jump = find_jump(exit_series(job_, segment));
    const auto after = [&](const Operation& op) { return as_real(op.visits.front().leave) > *jump; };
    if (jump)
      first = static_cast<std::size_t>(std::find_if(operations.begin(), operations.end(), after) - operations.begin());
  } else {
    std::vector<std::vector<TimerPiece>> pieces;
    for (Index rank = 0; rank < job_.ranks.size(); ++rank)
      pieces.push_back(split_at_steps(evidence.timers[rank], job_.ranks[rank].tick_ns));
    std::vector<std::ptrdiff_t> current(job_.ranks.size(), -1);
    for (std::size_t i = 0; i < first; ++i) {
      for (const Visit& visit : operations[i].visits) {
        const auto& own = pieces[visit.rank];
        if (own.size() < 2) continue;
        const auto piece =
            std::count_if(own.begin() + 1, own.end(), [&](const TimerPiece& p) { return p.begin <= visit.seen; });
        if (current[visit.rank] < 0) current[visit.rank] = piece;
        if (piece > current[visit.rank]) first = i;
      }
    }
  }
  if (first == 0 || first == operations.size()) return std::nullopt;
  return split_off(segment, first);
}

Alignment Aligner::align(Segment& segment, const Evidence& evidence) {
  Pass pass(*this, segment, evidence);
  std::vector<RawTime> origins;
  for (Index host = 0; host < job_.hosts.size(); ++host) origins.push_back(pass.origin_at_end(host));
  origins_ = origins;
  Alignment alignment = pass.result();
  for (Index host = 0; host < job_.hosts.size(); ++host) {
    if (alignment.hosts[host].present) known_offsets_[host] = as_real(alignment.hosts[host].offsets.back().estimate);
  }
  return alignment;
}

void Aligner::forget(Evidence& evidence, Nanos before) const {
  // A few samples always stay, to carry a clock over an idle gap.
  const auto trim = [&](auto& samples, Index host, auto time, Nanos reach = 5 * kSecond) {
    constexpr std::ptrdiff_t kKept = 16;
    const RawTime limit = origins_[host] + (before - reach);
    const auto kept = samples.end() - std::min(kKept, std::ssize(samples));
    samples.erase(std::remove_if(samples.begin(), kept, [&](const auto& sample) { return time(sample) < limit; }),
                  kept);
  };
  for (Index rank = 0; rank < job_.ranks.size(); ++rank) {
    auto& samples = evidence.timers[rank];
    trim(samples, job_.ranks[rank].host, time_of,
         std::any_of(samples.begin(), samples.end(), is_probed) ? kProbeReach : 5 * kSecond);
  }
  for (Index host = 0; host < job_.hosts.size(); ++host) {
    trim(evidence.clocks[host], host, [](const trace::ClockSample& sample) { return sample.before; });
    trim(evidence.statuses[host], host, [](const trace::SyncStatus& status) { return status.at; });
  }
}

}  // namespace nccl_skew
