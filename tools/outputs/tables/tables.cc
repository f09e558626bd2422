// The columns are a promise to users' scripts: add at the end, and never rename or remove one.
#include "tables.h"

#include "text/format.h"

namespace nccl_skew::exporting {

namespace {

constexpr Column kOperationColumns[] = {{"operation"},
                                        {"communicator_id", Column::kWord},
                                        {"communicator", Column::kName},
                                        {"function", Column::kWord},
                                        {"sequence"},
                                        {"rank"},
                                        {"host", Column::kName},
                                        {"peer"},
                                        {"bytes"},
                                        {"algorithm", Column::kWord},
                                        {"protocol", Column::kWord},
                                        {"startup", Column::kBoolean},
                                        {"set_aside", Column::kWord},
                                        {"launch_ns"},
                                        {"arrival_ns"},
                                        {"arrival_lower_ns"},
                                        {"arrival_upper_ns"},
                                        {"release_ns"},
                                        {"leave_ns"},
                                        {"arrival_skew_ns"},
                                        {"wait_ns"},
                                        {"transfer_ns"},
                                        {"arrival_jitter_ns"},
                                        {"network_jitter_ns"},
                                        {"unresolved_ns"},
                                        {"cause", Column::kWord},
                                        {"waited_on"},
                                        {"culprit"},
                                        {"clock_offset_ns"}};
constexpr std::size_t kTimedColumns = 16;

constexpr Column kRankColumns[] = {{"rank"},
                                   {"host", Column::kName},
                                   {"pid"},
                                   {"gpu_uuid", Column::kName},
                                   {"gpu_pci", Column::kName},
                                   {"arrival_skew_p50_ns"},
                                   {"arrival_skew_p99_ns"},
                                   {"arrival_skew_max_ns"},
                                   {"times_last"},
                                   {"wait_ns"},
                                   {"arrival_jitter_ns"},
                                   {"network_jitter_ns"},
                                   {"unresolved_ns"},
                                   {"hang_ns"},
                                   {"caused_wait_ns"},
                                   {"clock_offset_ns"}};

constexpr Column kLinkColumns[] = {{"from"},
                                   {"to"},
                                   {"channel"},
                                   {"from_host", Column::kName},
                                   {"to_host", Column::kName},
                                   {"from_nic", Column::kName},
                                   {"to_nic", Column::kName},
                                   {"samples"},
                                   {"one_way_p50_ns"},
                                   {"one_way_p99_ns"},
                                   {"one_way_max_ns"},
                                   {"jitter_p50_ns"},
                                   {"jitter_p99_ns"},
                                   {"jitter_max_ns"},
                                   {"bytes_per_second", Column::kReal}};

void write_times(TableWriter& row, const Job& job, const Call& call, Nanos first_arrival, const Alignment& alignment) {
  const Interval error = alignment.ranks[call.rank].error;  // the estimate minus the truth
  row << only_if(bool(call.launched), call.launch) << call.arrival
      << only_if(std::isfinite(error.upper), call.arrival - to_nanos(std::ceil(error.upper)))
      << only_if(std::isfinite(error.lower), call.arrival - to_nanos(std::floor(error.lower))) << call.release
      << call.leave << call.arrival - first_arrival << call.release - call.arrival
      << only_if(call.true_stop, call.leave - call.release) << call.blame.arrival_jitter << call.blame.network_jitter
      << call.blame.unresolved << main_cause(call.blame) << rank_number(job, call.blame.waited_for)
      << rank_number(job, call.blame.culprit) << clock_offset_at(alignment, job.ranks[call.rank].host, call.arrival);
}

void write_percentiles(TableWriter& row, const Histogram& values) {
  for (const Nanos value : {values.quantile(0.5), values.quantile(0.99), values.max()})
    row << only_if(values.count() > 0, value);
}

}  // namespace

OperationsTable::OperationsTable(std::ostream& out, TableFormat format, const Job& job, const Cut& cut)
    : table_(format(out, std::span(kOperationColumns))), job_(job), cut_(cut) {
  for (const Host& host : job.hosts) hosts_.push_back(printable(host.name));
  for (const Communicator& communicator : job.communicators)
    communicators_.emplace_back(format_id(communicator.id), printable(communicator.name));
}

void OperationsTable::observe(const Segment& segment, const Alignment& alignment) {
  TableWriter& row = *table_;
  for (const Operation& operation : segment.operations) {
    const std::uint64_t number = operations_++;
    if (!cut_.keeps(operation)) continue;
    const std::optional<Stretch> span = span_of(operation);
    const auto& [id, name] = communicators_[operation.communicator];
    for (const Call& call : operation.calls) {
      if (!cut_.options.wants_rank(call.rank)) continue;
      row << number << id << name << name_of(call.function) << operation.sequence << job_.ranks[call.rank].number
          << hosts_[job_.ranks[call.rank].host] << rank_number(job_, peer_of(job_, call)) << call.bytes
          << only_if(call.algorithm != Algorithm::kUnknown, name_of(call.algorithm))
          << only_if(call.protocol != Protocol::kUnknown, name_of(call.protocol)) << operation.first
          << name_of(call.flaw);
      if (call.usable()) {
        write_times(row, job_, call, span->begin, alignment);
      } else {
        for (std::size_t i = 0; i < kTimedColumns; ++i) row.add({});
      }
      ++rows_;
    }
  }
}

std::uint64_t OperationsTable::finish() {
  table_->finish();
  return rows_;
}

void write_ranks_table(std::ostream& out, TableFormat format, const Report& report) {
  const auto table = format(out, std::span(kRankColumns));
  for (Index index = 0; index < report.ranks.size(); ++index) {
    if (!report.options.wants_rank(index)) continue;
    const Rank& rank = report.job.ranks[index];
    const RankRow& row = report.ranks[index];
    const auto& offset = report.hosts[rank.host].clock_offset;
    *table << rank.number << printable(report.job.hosts[rank.host].name) << only_if(rank.pid != 0, rank.pid)
           << printable(rank.gpu_uuid) << printable(rank.gpu_pci);
    write_percentiles(*table, row.skew);
    *table << row.last << row.waits.total() << row.waits.arrival_jitter << row.waits.network_jitter
           << row.waits.unresolved << row.waits.hang << row.caused
           << only_if(offset.has_value(), offset.value_or(Offset{}).estimate);
  }
  table->finish();
}

void write_links_table(std::ostream& out, TableFormat format, const Report& report) {
  const auto table = format(out, std::span(kLinkColumns));
  const Job& job = report.job;
  for (const LinkRow& row : report.links) {
    const Rank& from = job.ranks[row.link.from];
    const Rank& to = job.ranks[row.link.to];
    *table << from.number << to.number << row.link.channel << printable(job.hosts[from.host].name)
           << printable(job.hosts[to.host].name) << printable(row.from_nic) << printable(row.to_nic)
           << row.one_way.count();
    write_percentiles(*table, row.one_way);
    write_percentiles(*table, row.jitter);
    *table << only_if(row.bandwidth.has_value(), row.bandwidth.value_or(Bandwidth{}).rate);
  }
  table->finish();
}

}  // namespace nccl_skew::exporting
