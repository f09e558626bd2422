#include "bounds.h"

#include <utility>

#include "constraints.h"
#include "parallel/time_weights.h"
#include "util/lists.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kKnots = 7;  // moments at which the shortest paths are found

// Knots go where operations are, since bounds are tight only between pieces of evidence.
std::vector<double> choose_knots(const Layout& layout, const std::vector<Outcome>& outcomes,
                                 const Placement& placement) {
  const auto& operations = layout.operations();
  TimeWeights counts;
  std::vector<Index> own;
  std::ranges::copy_if(layout.by_turn(), std::back_inserter(own), [&](Index i) { return layout.owns(operations[i]); });
  for (const Index i : own) counts.add(operations[i].seen, 1);
  const double total = as_real(counts.before(layout.workers(), {kMaxTime})[0]);
  std::vector<std::uint64_t> places;
  for (std::size_t knot = 0; knot < kKnots; ++knot)
    places.push_back(static_cast<std::uint64_t>((0.08 + 0.84 * as_real(knot) / (kKnots - 1)) * total) + 1);
  const Stretch span = placement.lines.span;

  using Choices = std::vector<std::pair<Turn, double>>;
  Choices choices;
  for (const Nanos after : counts.reaching(layout.workers(), places, span.begin, span.end + 1)) {
    const auto from = std::ranges::lower_bound(own, after - 1, {}, [&](Index i) { return operations[i].seen; });
    const auto fit = std::find_if(from, own.end(), [&](Index i) {
      return outcomes[i].first_usable && outcomes[i].first_usable.order == outcomes[i].front.order;
    });
    choices.push_back(fit != own.end() ? std::pair(operations[*fit].turn(), as_real(outcomes[*fit].front.leave))
                                       : std::pair(Turn{kMaxTime}, placement.end));
  }
  choices = layout.workers().reduce(std::move(choices), [](Choices best, const Choices& more) {
    for (std::size_t knot = 0; knot < kKnots; ++knot) best[knot] = std::min(best[knot], more[knot]);
    return best;
  });
  std::vector<double> knots = values_of(choices);
  std::ranges::sort(knots);
  return knots;
}

// What a message says of two hosts' clocks. It calls the receiver's shard and then the sender's, to read each.
struct Message {
  Index from;
  Index to;
  Point ceiling;
  HostClock::Reading at_receiver;
};

// One clock's errors at the knots.
struct Sides {
  Points floor;
  Points ceiling;

  // Moves an estimate that causality rules out. Returns how far, and moves its bounds along.
  double move_inside(double wanted, bool to_middle) {
    Interval allowed;
    for (const Point& point : floor) allowed.lower = std::max(allowed.lower, point.value);
    for (const Point& point : ceiling) allowed.upper = std::min(allowed.upper, point.value);
    const bool outside = wanted < allowed.lower || wanted > allowed.upper;
    const bool halfway = outside && allowed.finite() && (to_middle || allowed.lower > allowed.upper);
    const double shift =
        halfway ? (allowed.lower + allowed.upper) / 2 : std::min(std::max(wanted, allowed.lower), allowed.upper);
    for (Point& point : floor) point.value -= shift;
    for (Point& point : ceiling) point.value -= shift;
    return shift;
  }
};

class Bounder {
 public:
  Bounder(const Layout& layout, Placement& placement)
      : layout_(layout),
        shard_(layout.shard()),
        workers_(layout.workers()),
        job_(layout.job()),
        placement_(placement),
        stability_(layout.sees().gpu_timers ? kCrystals : kSteeredClocks),
        out_{.hosts = std::vector<Corridor>(job_.hosts.size()), .gpus = ByRank<Corridor>(shard_)} {}

  Bounds run() {
    std::vector<Outcome> outcomes = placement_.place_events(layout_);
    out_.reference = placement_.choose_reference(shard_);
    allow_for_estimates();
    set_aside_acausal(layout_, outcomes);
    knots_ = choose_knots(layout_, outcomes, placement_);
    obey(solve_for_any_drift(outcomes));
    return std::move(out_);
  }

 private:
  // An error is the estimate minus the truth, so it moves by as much as the estimates do, beside the clocks themselves.
  void allow_for_estimates() {
    Interval rates{0, 0};
    for (const Index rank : shard_.ranks()) {
      const auto& timer = placement_.lines.gpus[rank].timer;
      if (!timer) continue;
      const Index host = job_.ranks[rank].host;
      const double slope = placement_.hosts[host].correction.slope;
      rates = rates.with(slope).with(slope - timer->rate());
      out_.bend = std::max(out_.bend, timer->bend(placement_.raw_time(host, placement_.begin),
                                                  placement_.raw_time(host, placement_.end)));
    }
    out_.bend = workers_.most(out_.bend);
    const double fastest = workers_.most(rates.upper);
    stability_.drift += fastest - workers_.least(rates.lower);
  }

  // A clock that is being slewed breaks the usual limits on drift, and the evidence then seems to contradict itself.
  // Looser limits still give bounds.
  std::vector<std::vector<Interval>> solve_for_any_drift(const std::vector<Outcome>& outcomes) {
    constexpr int kRounds = 4;
    constexpr double kLooser = 8;
    const Stability usual = stability_;
    for (int round = 0; round < kRounds; ++round) {
      gather_inequalities(outcomes);
      out_.contradictory = false;
      std::vector<std::vector<Interval>> errors = solve();
      if (round == 0 || !out_.contradictory) find_violations();
      if (!out_.contradictory) return errors;
      const double drift = kLooser * stability_.drift;
      stability_ = {drift, 8 * drift / std::max(placement_.end - placement_.begin, 1.0)};
    }
    stability_ = usual;
    return {};
  }

  void gather_inequalities(const std::vector<Outcome>& outcomes) {
    // These errors are not smooth, so each edge carries them.
    const double fuzz = 2 * (layout_.sees().gpu_timers ? out_.bend : kProfilerStampError);
    const Constraints constraints(layout_, outcomes, placement_, out_.reference, fuzz);
    Causality causality(placement_.begin, placement_.end, stability_);
    messages_.assign(workers_.size(), {});
    inequalities_ = {};
    for (const Index host : shard_.hosts()) {
      constraints.add(host, causality);
      causality.drain([&](Index from, Index to, Points& ceiling) {
        note_messages(from, to, ceiling);
        prune_ceiling(ceiling, stability_);
        for (std::size_t knot = 0; knot < kKnots; ++knot)
          add_inequality(inequalities_[knot], from, to, most_at(ceiling, knots_[knot], stability_));
      });
      for (const Index rank : shard_.ranks_on(host)) {
        for (std::size_t knot = 0; knot < kKnots && placement_.lines.gpus[rank].timer; ++knot) {
          const Interval error =
              layout_.sees().gpu_timers ? placement_.timer_error(rank, knots_[knot]) : Interval{0, 0};
          add_inequality(inequalities_[knot], host, gpu_clock(job_, rank), error.upper);
          add_inequality(inequalities_[knot], gpu_clock(job_, rank), host, -error.lower);
        }
      }
    }
  }

  void note_messages(Index from_clock, Index to_clock, const Points& ceiling) {
    const auto host_of = [&](Index clock) {
      return clock < job_.hosts.size() || layout_.sees().gpu_timers ? clock
                                                                    : job_.ranks[clock - job_.hosts.size()].host;
    };
    const Index from = host_of(from_clock);
    const Index to = host_of(to_clock);
    if (from >= job_.hosts.size() || to >= job_.hosts.size()) return;
    for (const Point& point : ceiling) messages_[shard_.home_of_host(to)].push_back({from, to, point});
  }

  void find_violations() {
    out_.violations.clear();
    const std::vector<bool>& present = placement_.lines.hosts_present;
    std::vector<std::vector<Message>> onward(workers_.size());
    for (Message& message : workers_.route(std::move(messages_))) {
      message.at_receiver = placement_.read_clock(message.to, message.ceiling.time);
      if (present[message.to]) onward[shard_.home_of_host(message.from)].push_back(message);
    }
    for (const auto& [from, to, ceiling, at_receiver] : workers_.route(std::move(onward))) {
      const HostClock::Reading at_sender = placement_.read_clock(from, ceiling.time);
      const double size =
          as_real(at_sender.value - at_receiver.value) - ceiling.value - at_sender.error - at_receiver.error;
      if (size > 0 && present[from]) out_.violations.push_back({from, to, to_nanos(ceiling.time), size});
    }
  }

  // Knots are assigned to members from the last, since the leader has other work.
  std::size_t solver_of(std::size_t knot) const { return workers_.size() - 1 - knot % workers_.size(); }

  // Returns each knot's errors of this shard's hosts, and then of its GPUs.
  std::vector<std::vector<Interval>> solve() {
    using ByKnot = std::array<std::vector<Inequality>, kKnots>;
    std::vector<ByKnot> parts(workers_.size());
    for (std::size_t knot = 0; knot < kKnots; ++knot) parts[solver_of(knot)][knot] = std::move(inequalities_[knot]);
    parts = workers_.exchange(std::move(parts));

    std::vector<std::array<std::vector<Interval>, kKnots>> answers(workers_.size());
    const std::size_t hosts = job_.hosts.size();
    for (std::size_t knot = 0; knot < kKnots && !out_.contradictory; ++knot) {
      if (solver_of(knot) != workers_.me()) continue;
      std::vector<Inequality> all = std::move(parts[0][knot]);
      for (ByKnot& part : std::span(parts).subspan(1)) append(all, std::exchange(part[knot], {}));
      const std::vector<Interval> errors = bound_errors(hosts + job_.ranks.size(), all, out_.reference);
      out_.contradictory = errors.empty();
      for (Index clock = 0; clock < errors.size(); ++clock)
        answers[clock < hosts ? shard_.home_of_host(clock) : shard_.home_of(clock - hosts)][knot].push_back(
            errors[clock]);
    }
    answers = workers_.exchange(std::move(answers));
    out_.contradictory = workers_.any(out_.contradictory);
    std::vector<std::vector<Interval>> own;
    for (std::size_t knot = 0; knot < kKnots && !out_.contradictory; ++knot)
      own.push_back(std::move(answers[solver_of(knot)][knot]));
    return own;
  }

  void obey(const std::vector<std::vector<Interval>>& errors) {
    const auto sides_of = [&](std::size_t clock) {
      Sides sides;
      sides.floor.reserve(kKnots);
      sides.ceiling.reserve(kKnots);
      for (std::size_t knot = 0; knot < errors.size(); ++knot) {
        const Interval error = errors[knot][clock];
        if (std::isfinite(error.lower)) sides.floor.push_back({knots_[knot], error.lower});
        if (std::isfinite(error.upper)) sides.ceiling.push_back({knots_[knot], error.upper});
      }
      return sides;
    };
    std::vector<std::pair<Index, HostEstimate>> changed;
    for (std::size_t place = 0; place < shard_.hosts().size(); ++place) {
      const Index host = shard_.hosts()[place];
      HostEstimate estimate = placement_.hosts[host];
      Sides sides = sides_of(place);
      const double moved = placement_.lines.hosts_present[host] ? sides.move_inside(0, std::isinf(estimate.doubt)) : 0;
      out_.hosts[host] = {std::move(sides.floor), std::move(sides.ceiling), stability_};
      estimate.correction.value -= moved;
      // Evidence that causality overruled was worse than it looked, and no longer says where in the bounds the truth
      // is.
      if (const Interval range = out_.hosts[host].at((placement_.begin + placement_.end) / 2);
          std::abs(moved) > kMicrosecond && range.finite())
        estimate.doubt = std::max({estimate.doubt, std::abs(moved), (range.upper - range.lower) / 8});
      if (moved != 0) changed.emplace_back(host, estimate);
      for (const Index rank : shard_.ranks_on(host)) {
        Sides own = sides_of(shard_.hosts().size() + shard_.slot_of(rank));
        placement_.shifts[rank] = own.move_inside(moved, false) - moved;
        out_.gpus[rank] = {std::move(own.floor), std::move(own.ceiling), stability_};
      }
    }
    std::vector<double> moved(job_.hosts.size());
    for (const auto& [host, estimate] : workers_.to_all(changed))
      moved[host] = std::exchange(placement_.hosts[host], estimate).correction.value - estimate.correction.value;
    placement_.move_events(layout_, moved);
  }

  const Layout& layout_;
  const Shard& shard_;
  Workers& workers_;
  const Job& job_;
  Placement& placement_;
  Stability stability_;
  Bounds out_;
  std::vector<double> knots_;
  std::array<std::vector<Inequality>, kKnots> inequalities_;
  std::vector<std::vector<Message>> messages_;  // by member
};

}  // namespace

Bounds find_bounds(const Layout& layout, Placement& placement) { return Bounder(layout, placement).run(); }

}  // namespace nccl_skew
