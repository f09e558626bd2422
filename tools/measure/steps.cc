// One rank keeps time. Between two of its step ends, every rank's time is compute, wait or transfer.

#include <utility>

#include "graph/cadence/cadence.h"
#include "meter.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

// Times the steps of a known cadence. In a long run neighbouring steps share a row, so that memory does not grow.
class StepLog {
 public:
  StepLog(const Cadence& cadence, bool from_start, const Options& options)
      : cadence_(cadence), from_start_(from_start), options_(&options), seen_(cadence.head_start) {}

  void add(const Beat& beat) {
    broken_ = broken_ || beat.follows_hole;
    if (beat.signature != cadence_.signature || ++seen_ % cadence_.every != 0) return;
    ended_ += beat.timed && options_->wants_time(beat.time) ? 1 : 0;
    if (!last_) {
      step_ = from_start_ ? 0 : beat.sequence / cadence_.stride;
    } else if (broken_) {
      step_ += std::max<std::uint64_t>((beat.sequence - last_->sequence + cadence_.stride / 2) / cadence_.stride, 1);
    } else {
      ++step_;
      if (last_->timed && beat.timed && options_->wants_time(last_->time) && options_->wants_time(beat.time))
        record(*last_, beat);
    }
    last_ = beat;
    broken_ = false;
  }

  std::optional<Steps> result() const {
    constexpr std::uint64_t kFewestSteps = 3;
    if (durations_.count() < kFewestSteps) return std::nullopt;
    Steps steps{durations_.count(),       rows_.front().step,        cadence_.operations,
                durations_.quantile(0.5), durations_.quantile(0.99), mean(0, rows_.size())};
    steps.seen = ended_;
    std::vector<double> values = to_vector(rows_, [](const Row& row) { return row.duration / row.weight; });
    for (const Row& row : std::span(rows_).first(width_ == 1 ? rows_.size() : 0))
      steps.times.emplace_back(row.step, Stretch{row.begin, row.begin + to_nanos(row.duration / row.weight)});
    const std::vector<std::size_t> edges = find_shifts(values);
    for (std::size_t i = 0; i < edges.size(); ++i) {
      steps.changes.push_back({rows_[edges[i]].step, rows_[edges[i]].begin, mean(i > 0 ? edges[i - 1] : 0, edges[i]),
                               mean(edges[i], i + 1 < edges.size() ? edges[i + 1] : rows_.size())});
    }
    return steps;
  }

 private:
  static constexpr std::size_t kMostRows = 1 << 15;
  struct Row {
    std::uint64_t step = 0;
    Nanos begin = 0;
    std::uint64_t count = 0;
    double weight = 0;  // how many steps those stand for, which is what the times are of
    double duration = 0;
    double wait = 0;
    double transfer = 0;

    Row operator+(const Row& more) const {
      return {step,
              begin,
              count + more.count,
              weight + more.weight,
              duration + more.duration,
              wait + more.wait,
              transfer + more.transfer};
    }
  };

  void record(const Beat& from, const Beat& to) {
    durations_.add(to.time - from.time);
    const double weight = to.weight;
    const Row row{step_,
                  from.time,
                  1,
                  weight,
                  weight * as_real(to.time - from.time),
                  weight * (to.wait - from.wait),
                  weight * (to.transfer - from.transfer)};
    if (!rows_.empty() && rows_.back().count < width_) {
      rows_.back() = rows_.back() + row;
      return;
    }
    if (rows_.size() == kMostRows) {
      for (std::size_t i = 0; i < kMostRows / 2; ++i) rows_[i] = rows_[2 * i] + rows_[2 * i + 1];
      rows_.resize(kMostRows / 2);
      width_ *= 2;
    }
    rows_.push_back(row);
  }

  StepTime mean(std::size_t begin, std::size_t end) const {
    Row sum;
    for (std::size_t i = begin; i < end; ++i) sum = sum + rows_[i];
    const double count = sum.weight;
    return {std::max(sum.duration - sum.wait - sum.transfer, 0.0) / count, sum.wait / count, sum.transfer / count};
  }

  Cadence cadence_;
  bool from_start_;
  const Options* options_;
  std::uint64_t seen_;
  std::optional<Beat> last_;
  bool broken_ = false;
  std::uint64_t step_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t width_ = 1;
  std::vector<Row> rows_;
  Histogram durations_;
};

class StepMeter : public Meter {
 public:
  StepMeter(const Shard& shard, const Options& options)
      : shard_(shard),
        options_(options),
        from_start_(shard.job().detail.empty() || shard.job().detail.front().begin <= 0),
        ranks_(
            as_real(options.ranks.empty() ? std::ssize(shard.job().ranks) : std::ranges::count(options.ranks, true))),
        counted_until_(shard, kMinTime) {}

  // Time is counted in the order of the GPUs, and the pattern is sought in the order of the program.
  void observe(const Layout& layout, std::span<const Outcome> outcomes) override {
    Workers& workers = shard_.workers();
    if (timed_rank_ == kNobody) choose_timed_rank(layout);
    const auto moment_of = [&](Index i) {
      const Operation& operation = layout.operations()[i];
      return Moment(outcomes[i].last_to_arrive ? outcomes[i].last_to_arrive.time : operation.seen, operation.turn());
    };
    std::vector<Mark> marks;
    if (shard_.has(timed_rank_)) {
      for (const auto& [call, serial, i] : layout.calls_of(timed_rank_))
        marks.push_back({moment_of(i), serial, beat_of(*call, layout.operations()[i], outcomes[i])});
      std::ranges::stable_sort(marks, {}, &Mark::moment);
    }
    marks = workers.broadcast(std::move(marks), shard_.home_of(timed_rank_));

    std::vector<Spent> spent(marks.size() + 1);  // up to each mark, and after the last
    std::vector<Entry> entries;
    for (Index i = 0; i < outcomes.size(); ++i) {
      const Moment moment = moment_of(i);
      Spent& own =
          spent[std::ranges::lower_bound(marks, moment, {}, [](const Mark& m) -> const Moment& { return m.moment; }) -
                marks.begin()];
      own.connecting = own.connecting || layout.operations()[i].first;
      entries.push_back({moment.first, outcomes[i].last_stop, &own});
    }
    std::vector<CallRef> refs;
    const auto earlier = [&](const CallRef& a, const CallRef& b) {
      const Nanos first = entries[a.operation].release;
      const Nanos second = entries[b.operation].release;
      return first != second ? first < second : moment_of(a.operation) < moment_of(b.operation);
    };
    for (const Index rank : shard_.ranks()) {
      if (!options_.wants_rank(rank)) continue;
      auto ahead = layout.look_ahead<Call::kTimes | Call::kWork | Call::kBlame>(rank);
      refs = layout.calls_of(rank);
      if (!std::ranges::is_sorted(refs, earlier)) std::ranges::stable_sort(refs, earlier);
      for (const CallRef& ref : refs) {
        ahead.step();
        count(*ref.call, entries[ref.operation], counted_until_[rank]);
      }
    }
    const std::vector<Spent> all = workers.to_leader(std::move(spent));
    if (workers.leads()) keep_time(std::move(marks), all);
  }

  void read(Measurements& measured) const override {
    Report& report = measured.report;
    const std::optional<StepLog> log = log_ ? log_ : learn();
    if (log) report.steps = log->result();
    if (!report.steps) return;
    report.steps->early_stops = 10 * spent_.early_bytes > spent_.bytes;
  }

 private:
  static constexpr std::size_t kLearningBeats = 1 << 17;

  using Moment = std::pair<Nanos, Turn>;  // an operation's release, and its turn
  // One of the timed rank's operations.
  struct Mark {
    Moment moment;
    std::uint64_t serial = 0;
    Beat beat;
  };
  struct Spent {
    Total wait = 0;
    Total transfer = 0;
    Total bytes = 0;
    Total early_bytes = 0;
    bool connecting = false;  // a step in which NCCL connects is not timed

    void add(const Spent& more) {
      *this = {wait + more.wait, transfer + more.transfer, bytes + more.bytes, early_bytes + more.early_bytes,
               connecting || more.connecting};
    }
  };

  // An operation, and where its time is counted.
  struct Entry {
    Nanos release;
    Nanos last_stop;
    Spent* spent;
  };

  void choose_timed_rank(const Layout& layout) {
    const auto first = std::ranges::find_if(shard_.ranks(), [&](Index rank) { return !layout.calls_of(rank).empty(); });
    timed_rank_ = shard_.workers().least(first != shard_.ranks().end() ? *first : kNobody);
  }

  // Time that a rank's operations overlap is counted once.
  static void count(const Call& call, const Entry& entry, Nanos& counted) {
    if (!call.usable()) return;
    const bool early = !call.true_stop && synchronises(call.function);
    const Nanos begin = std::max(counted, call.arrival);
    const Nanos release = std::max(begin, call.release);
    counted = std::max(release, early ? entry.last_stop : call.leave);
    entry.spent->wait += release - begin;
    entry.spent->transfer += counted - release;
    entry.spent->bytes += call.bytes;
    if (!call.true_stop) entry.spent->early_bytes += call.bytes;
  }

  static Beat beat_of(const Call& call, const Operation& operation, const Outcome& outcome) {
    const bool uneven = call.function == Function::kAllToAll;
    return {.signature = hash_of(call.communicator, call.function, uneven ? 0 : call.peer, uneven ? 0 : call.bytes),
            .bytes = call.bytes,
            .sequence = call.sequence,
            .time = std::max(call.leave, call.release),
            .pause = call.usable() ? outcome.first_arrival : 0,  // until the previous beat is known
            .follows_hole = call.follows_hole,
            .resumes = call.resumes(),
            .timed = call.usable(),
            .weight = operation.weight};
  }

  // `spent` has each shard's in turn.
  void keep_time(std::vector<Mark> marks, const std::vector<Spent>& spent) {
    for (std::size_t mark = 0; mark <= marks.size(); ++mark) {
      for (std::size_t i = mark; i < spent.size(); i += marks.size() + 1) spent_.add(spent[i]);
      if (mark == marks.size()) break;
      Beat& beat = marks[mark].beat;
      beat.wait = as_real(spent_.wait) / ranks_;
      beat.transfer = as_real(spent_.transfer) / ranks_;
      beat.follows_hole = std::exchange(spent_.connecting, false) || beat.follows_hole;
    }
    std::ranges::stable_sort(marks, {}, &Mark::serial);
    for (Mark& mark : marks) {
      Beat& beat = mark.beat;
      beat.pause = beat.timed && last_time_ ? beat.pause - *last_time_ : 0;
      last_time_ = beat.timed ? std::optional(beat.time) : std::nullopt;
      add(beat);
    }
  }

  void add(const Beat& now) {
    if (log_) return log_->add(now);
    beats_.push_back(now);
    if (beats_.size() < kLearningBeats) return;
    log_ = learn();
    from_start_ = false;
    beats_ = std::vector<Beat>();
    learned_from_ = 0;
  }

  std::optional<StepLog> learn() const {
    if (beats_.size() > learned_from_ + learned_from_ / 8 || beats_.size() == kLearningBeats) {
      cadence_ = find_cadence(longest_burst(std::span<const Beat>(beats_)));
      learned_from_ = beats_.size();
    }
    if (!cadence_) return std::nullopt;
    StepLog log(*cadence_, from_start_, options_);
    for (const Beat& one : beats_) log.add(one);
    return log;
  }

  const Shard& shard_;
  const Options& options_;
  bool from_start_;
  double ranks_;
  ByRank<Nanos> counted_until_;
  Index timed_rank_ = kNobody;
  // The rest is the leader's.
  Spent spent_;  // by all ranks since the start, but for `connecting`, which is since the last beat
  std::optional<Nanos> last_time_;
  std::vector<Beat> beats_;  // until the cadence is known
  // Live analysis concludes often, and a few more beats would not change the answer.
  mutable std::optional<Cadence> cadence_;
  mutable std::size_t learned_from_ = 0;
  std::optional<StepLog> log_;
};

}  // namespace

std::unique_ptr<Meter> make_step_meter(const Shard& shard, const Options& options) {
  return std::make_unique<StepMeter>(shard, options);
}

}  // namespace nccl_skew
