#include <map>

#include "meter.h"

namespace nccl_skew {
namespace {

class HistoryMeter : public Meter {
 public:
  HistoryMeter(const Job& job, const Options& options)
      : job_(job), options_(options), summed_until_(job.ranks.size()) {}

  void take(const Telemetry& item) override {
    const auto* summary = std::get_if<trace::Summary>(&item.record);
    const Index rank = summary != nullptr ? item.rank_of(summary->gpu) : kNobody;
    // The detail that is kept around a stall repeats some summaries.
    if (rank == kNobody || summary->begin < summed_until_[rank] || !options_.wants_rank(rank)) return;
    summed_until_[rank] = summary->end;
    const auto time = [&](RawTime raw) {
      return std::max<Nanos>(to_nanos(as_real(raw - job_.hosts[item.host].origin)), 0);
    };
    const Period period{
        time(summary->begin), time(summary->end),      summary->operations, as_real(summary->bytes), 0, kNobody,
        summary->stall_ns,    time(summary->stall_end)};
    if (period.end <= period.begin || period.end < options_.from || period.begin > options_.to) return;
    const Nanos middle = (period.begin + period.end) / 2;
    while (!cells_.empty() && std::abs(middle / width_ - cells_.begin()->first) >= kMostPeriods) widen();
    merge(cells_[middle / width_], {period, {{rank, {as_real(summary->busy_ns), as_real(period.end - period.begin)}}}});
  }

  void read(Measurements& measured) const override {
    Report& report = measured.report;
    for (const auto& [number, cell] : cells_) {
      Period& period = report.history.emplace_back(cell.period);
      std::vector<std::pair<double, Index>> shares;
      for (const auto& [rank, time] : cell.times)
        shares.emplace_back(std::clamp(time.first / time.second, 0.0, 1.0), rank);
      std::ranges::sort(shares);
      period.busy = shares[shares.size() / 2].first;
      if (shares.size() > 1 && shares[0].first < 0.7 * shares[1].first - 0.01) period.least_busy = shares[0].second;
    }
  }

 private:
  static constexpr Nanos kMostPeriods = 96;
  struct Cell {
    Period period;
    std::map<Index, std::pair<double, double>> times;  // by rank: inside NCCL, and in all
  };

  static void merge(Cell& into, const Cell& more) {
    Period& sum = into.period;
    sum.begin = into.times.empty() ? more.period.begin : std::min(sum.begin, more.period.begin);
    sum.end = std::max(sum.end, more.period.end);
    sum.operations += more.period.operations;
    sum.bytes += more.period.bytes;
    if (more.period.stall > sum.stall) {
      sum.stall = more.period.stall;
      sum.stall_end = more.period.stall_end;
    }
    for (const auto& [rank, time] : more.times) {
      into.times[rank].first += time.first;
      into.times[rank].second += time.second;
    }
  }

  // A minute, ten minutes, an hour, and then twice as much each time.
  void widen() {
    const Nanos factor = width_ == 60 * kSecond ? 10 : width_ == 600 * kSecond ? 6 : 2;
    width_ *= factor;
    std::map<Nanos, Cell> wider;
    for (const auto& [number, cell] : cells_) merge(wider[number / factor], cell);
    cells_ = std::move(wider);
  }

  const Job& job_;
  const Options& options_;
  std::vector<RawTime> summed_until_;  // by rank
  Nanos width_ = 60 * kSecond;
  std::map<Nanos, Cell> cells_;
};

}  // namespace

std::unique_ptr<Meter> make_history_meter(const Job& job, const Options& options) {
  return std::make_unique<HistoryMeter>(job, options);
}

}  // namespace nccl_skew
