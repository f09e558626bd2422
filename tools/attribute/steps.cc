// One rank keeps time. Between two of its step ends, every rank's time is compute, wait or transfer.
#include <fmt/core.h>

#include <utility>

#include "attribute/cadence.h"
#include "attribute/questions.h"
#include "model/format.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

// Times the steps of a known cadence. In a long run neighbouring steps share a row, so that memory does not grow.
class StepLog {
 public:
  StepLog(const Cadence& cadence, bool from_start, const Options& options)
      : cadence_(cadence), from_start_(from_start), options_(&options) {}

  void add(const Beat& beat) {
    broken_ = broken_ || beat.follows_hole;
    if (beat.signature != cadence_.signature || ++seen_ % cadence_.every != 0) return;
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
    std::vector<double> values;
    values.reserve(rows_.size());
    for (const Row& row : rows_) values.push_back(row.duration / as_real(row.count));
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
    double duration = 0;
    double wait = 0;
    double transfer = 0;

    Row operator+(const Row& more) const {
      return {step, begin, count + more.count, duration + more.duration, wait + more.wait, transfer + more.transfer};
    }
  };

  void record(const Beat& from, const Beat& to) {
    durations_.add(to.time - from.time);
    const Row row{step_, from.time, 1, as_real(to.time - from.time), to.wait - from.wait, to.transfer - from.transfer};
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
    const double count = as_real(sum.count);
    return {std::max(sum.duration - sum.wait - sum.transfer, 0.0) / count, sum.wait / count, sum.transfer / count};
  }

  Cadence cadence_;
  bool from_start_;
  const Options* options_;
  std::optional<Beat> last_;
  bool broken_ = false;
  std::uint64_t seen_ = 0;
  std::uint64_t step_ = 0;
  std::uint64_t width_ = 1;
  std::vector<Row> rows_;
  Histogram durations_;
};

class StepExaminer : public Examiner {
 public:
  StepExaminer(const Job& job, const Options& options)
      : options_(options),
        from_start_(job.detail.empty() || job.detail.front().begin <= 0),
        ranks_(as_real(options.ranks.empty() ? std::ssize(job.ranks)
                                             : std::count(options.ranks.begin(), options.ranks.end(), true))),
        counted_until_(job.ranks.size(), std::numeric_limits<Nanos>::min()) {}

  void observe(const Segment& segment, const Alignment& /*alignment*/) override {
    if (keeper_ == kNobody) choose_keeper(segment);
    // Time is counted in the order of the GPUs, and the pattern is sought in the order of the program.
    std::vector<std::pair<Nanos, const Operation*>> order;
    for (const Operation& operation : segment.operations) {
      std::optional<Nanos> release;
      for (const Visit& visit : operation.visits) {
        if (visit.usable()) release = std::max(release.value_or(visit.arrival), visit.arrival);
      }
      order.emplace_back(release.value_or(operation.seen), &operation);
    }
    std::sort(order.begin(), order.end());
    std::vector<std::pair<std::uint64_t, Beat>> beats;
    for (const auto& [release, operation] : order) {
      count(*operation);
      connecting_ = connecting_ || operation->first;
      for (const Visit& visit : operation->visits) {
        if (visit.rank == keeper_) beats.emplace_back(visit.serial, beat_of(visit));
      }
    }
    std::stable_sort(beats.begin(), beats.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    for (const auto& [serial, beat] : beats) add(beat);
  }

  void conclude(Report& report) const override {
    const std::optional<StepLog> log = log_ ? log_ : learn();
    if (log) report.steps = log->result();
    if (!report.steps) return;
    report.steps->early_stops = 10 * early_bytes_ > bytes_;
    for (Finding& finding : report.findings) date(*report.steps, finding);
  }

 private:
  static constexpr std::size_t kLearningBeats = 1 << 17;

  static void date(const Steps& steps, Finding& finding) {
    if (finding.cause != Cause::kArrivalJitter && finding.cause != Cause::kNetworkJitter) return;
    for (const StepChange& change : steps.changes) {
      const double after = change.after.total();
      if (after < change.before.total() || as_real(std::abs(finding.begin - change.time)) > 3 * after) continue;
      finding.first_step = change.step;
      finding.context.push_back(fmt::format("It began at step {}, when step time rose from {} to {}.", change.step,
                                            format_duration(change.before.total()), format_duration(after)));
      return;
    }
  }

  void choose_keeper(const Segment& segment) {
    for (const Operation& operation : segment.operations) {
      for (const Visit& visit : operation.visits) keeper_ = std::min(keeper_, visit.rank);
    }
  }

  // Time that a rank's operations overlap is counted once.
  void count(const Operation& operation) {
    Nanos last_stop = std::numeric_limits<Nanos>::min();
    for (const Visit& visit : operation.visits)
      last_stop = visit.usable() ? std::max(last_stop, visit.leave) : last_stop;
    for (const Visit& visit : operation.visits) {
      if (!visit.usable() || !options_.wants_rank(visit.rank)) continue;
      const bool early = !visit.true_stop && synchronises(operation.function);
      Nanos& counted = counted_until_[visit.rank];
      const Nanos begin = std::max(counted, visit.arrival);
      const Nanos release = std::max(begin, visit.release);
      counted = std::max(release, early ? last_stop : visit.leave);
      wait_ += as_real(release - begin) / ranks_;
      transfer_ += as_real(counted - release) / ranks_;
      bytes_ += as_real(visit.bytes);
      if (!visit.true_stop) early_bytes_ += as_real(visit.bytes);
    }
  }

  Beat beat_of(const Visit& visit) {
    const bool uneven = visit.function == Function::kAllToAll;
    return {hash_of(visit.communicator, visit.function, uneven ? 0 : visit.peer, uneven ? 0 : visit.bytes),
            visit.bytes,
            visit.sequence,
            std::max(visit.leave, visit.release),
            wait_,
            transfer_,
            std::exchange(connecting_, false) || visit.follows_hole,
            visit.usable()};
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
      cadence_ = find_cadence(beats_);
      learned_from_ = beats_.size();
    }
    if (!cadence_) return std::nullopt;
    StepLog log(*cadence_, from_start_, options_);
    for (const Beat& one : beats_) log.add(one);
    return log;
  }

  const Options& options_;
  bool from_start_;
  double ranks_;
  std::vector<Nanos> counted_until_;
  Index keeper_ = kNobody;
  bool connecting_ = false;  // since the last beat; a step in which NCCL connects is not timed
  double wait_ = 0;
  double transfer_ = 0;
  double bytes_ = 0;
  double early_bytes_ = 0;
  std::vector<Beat> beats_;  // until the cadence is known
  // Live analysis concludes often, and a few more beats would not change the answer.
  mutable std::optional<Cadence> cadence_;
  mutable std::size_t learned_from_ = 0;
  std::optional<StepLog> log_;
};

}  // namespace

std::unique_ptr<Examiner> make_step_examiner(const Job& job, const Options& options) {
  return std::make_unique<StepExaminer>(job, options);
}

}  // namespace nccl_skew
