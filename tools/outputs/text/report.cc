
#include <map>

#include "model/report/thresholds.h"
#include "outputs/words/words.h"
#include "pace.h"
#include "text.h"
#include "text/format.h"
#include "text/table.h"

namespace nccl_skew {
namespace {

std::string percentile(const Histogram& values, double share) {
  return values.count() > 0 ? format_duration(values.quantile(share)) : "-";
}

class TextReport {
 public:
  TextReport(std::ostream& out, const Report& report, bool everything)
      : out_(out), report_(report), job_(report.job), everything_(everything) {}

  void write() {
    write_baseline(out_, report_);
    write_verdict();
    write_totals();
    write_ranks();
    write_communicators();
    write_links();
    write_switches();
    write_history(out_, report_, everything_);
    write_coverage();
  }

 private:
  std::string describe_wait(Total wait) const {
    return fmt::format("{} of GPU time ({} of it all)", format_duration(wait),
                       format_share(std::min(report_.share_of_run(wait), 1.0)));
  }

  void write_finding(std::size_t number, const Finding& finding) {
    const std::string lead = fmt::format("{}. ", number);
    const std::string indent(lead.size(), ' ');
    write_paragraph(out_, lead, finding.summary);
    if (const std::string cost = describe_cost(report_, finding); !cost.empty()) write_paragraph(out_, indent, cost);
    std::string facts = fmt::format("{}, {}, {} to {}.", name_of(finding.cause), confidence_of(finding.proven),
                                    format_duration(finding.begin), format_duration(finding.end));
    if (const std::string when = describe_utc(report_, finding.begin, finding.end); !when.empty())
      facts.insert(facts.size() - 1, " (" + when + ")");
    if (finding.cause != Cause::kClockError && finding.cause != Cause::kHang)
      facts += " Wait: " + describe_wait(finding.wait) + ".";
    if (finding.cause == Cause::kClockError && !finding.proven)
      facts += " The stamps suggest it, but causality does not prove it.";
    if (finding.chain.size() > 2) {
      facts += fmt::format(" Rank {} waited", job_.ranks[finding.chain.front()].number);
      for (std::size_t i = 1; i < finding.chain.size(); ++i)
        facts += fmt::format("{} on {}", i > 1 ? "," : "", job_.ranks[finding.chain[i]].number);
      facts += '.';
    }
    write_paragraph(out_, indent, facts);
    for (const std::string& sentence : finding.context) write_paragraph(out_, indent, sentence);
    write_paragraph(out_, indent, finding.advice);
    write_stuck(finding);
  }

  // Ranks that stand alike share a row.
  void write_stuck(const Finding& finding) {
    constexpr const char* kStates[] = {"process gone", "never called", "enqueued, not started", "started"};
    std::map<std::tuple<RankState, Index, Function, std::uint64_t, Index>, std::vector<Index>> alike;
    for (const StuckRank& stuck : finding.stuck)
      alike[{stuck.state, stuck.communicator, stuck.function, stuck.sequence, stuck.waits_for}].push_back(stuck.rank);
    Table table{{" ranks", "state", "operation", "communicator", "waits for"}};
    for (const auto& [key, ranks] : alike) {
      if (table.size() > 6 && !everything_) break;
      const auto [state, communicator, function, sequence, next] = key;
      const std::string numbers = describe_ranks(job_, ranks);
      table.push_back({numbers.substr(numbers.find(' ')), kStates[static_cast<int>(state)],
                       job_.communicators[communicator].forming ? kForming : operation_name(function, sequence),
                       describe_communicator(job_, communicator),
                       next != kNobody ? describe_ranks(job_, {next}) : "-"});
    }
    if (!alike.empty()) write_table(out_, table, table.front().size());
    write_rest(out_, alike.size() + 1 - table.size(), "   ... and {} more");
  }

  void write_verdict() {
    if (const std::string unseen = describe_blind_spot(report_); !unseen.empty()) write_paragraph(out_, "", unseen);
    const auto& findings = report_.findings;
    const auto shown = shown_of(findings, everything_, 4);
    for (std::size_t i = 0; i < shown.size(); ++i) write_finding(i + 1, shown[i]);
    write_rest(out_, findings.size() - shown.size(), "... and {} more");
    if (findings.empty()) write_paragraph(out_, "", verdict_without_findings(report_));
  }

  void write_totals() {
    const Waits& waits = report_.waits;
    out_ << '\n';
    write_paragraph(out_, "Job     ",
                    fmt::format("{}: {} on {}, {}{}", job_.id, format_count(job_.ranks.size(), "rank"),
                                format_count(job_.hosts.size(), "host"),
                                format_duration(report_.end - report_.begin + report_.hung),
                                job_.started ? " from " + format_utc(report_.utc_at(report_.begin)) : ""));
    if (const std::string cost = describe_job_cost(report_); !cost.empty()) write_paragraph(out_, "Lost    ", cost);
    std::string text =
        fmt::format("{}: arrival {}, network {}, unresolved {}{}.", describe_wait(waits.total()),
                    format_duration(waits.arrival_jitter), format_duration(waits.network_jitter),
                    format_duration(waits.unresolved), waits.hang > 0 ? ", hung " + format_duration(waits.hang) : "");
    if (10 * report_.startup_wait > waits.total())
      text += fmt::format(" Start-up is {} of it.", format_duration(report_.startup_wait));
    write_paragraph(out_, "Wait    ", text + " A wait that overlaps compute loses nothing.");
    write_steps(out_, report_);
    write_paragraph(out_, "Clocks  ",
                    report_.clock_summary +
                        (report_.false_skew > 0 ? " False skew: " + format_duration(report_.false_skew) + "." : ""));
  }

  // Shows the rows of highest weight, in their own order.
  void write_rows(const Table& heading, std::vector<Index> rows, std::size_t limit, const auto& weight,
                  const auto& cells) {
    if (rows.empty()) return;
    const std::size_t hidden = everything_ ? 0 : rows.size() - std::min(rows.size(), limit);
    std::ranges::stable_sort(rows, std::greater(), weight);
    rows.resize(rows.size() - hidden);
    std::ranges::sort(rows);
    Table table = heading;
    for (const Index row : rows) table.push_back(cells(row));
    out_ << '\n';
    write_table(out_, table, heading.front()[1] == "host" ? 2 : 1);
    write_rest(out_, hidden, "  ... and {} more with less");
  }

  void write_ranks() {
    write_rows(
        {{"rank", "host", "skew p50", "p99", "max", "last", "waited", "caused", "clock offset"}},
        indices(job_.ranks.size(), [&](Index i) { return report_.options.wants_rank(i); }), 8,
        [&](Index i) { return report_.ranks[i].caused; },
        [&](Index i) -> std::vector<std::string> {
          const RankRow& row = report_.ranks[i];
          const auto& offset = report_.hosts[job_.ranks[i].host].clock_offset;
          return {std::to_string(job_.ranks[i].number),
                  job_.host_of(i).name,
                  percentile(row.skew, 0.5),
                  percentile(row.skew, 0.99),
                  row.skew.count() > 0 ? format_duration(row.skew.max()) : "-",
                  std::to_string(row.last),
                  format_duration(row.waits.total()),
                  format_duration(row.caused),
                  offset ? format_duration(offset->estimate) : "-"};
        });
  }

  void write_communicators() {
    const auto& rows = report_.communicators;
    write_rows(
        {{"communicator", "collectives", "skew p50", "p99", "wait", "bus bandwidth", "of peers"}},
        indices(rows.size(), [&](Index i) { return rows[i].collectives + rows[i].incomplete > 0; }), 4,
        [&](Index i) { return rows[i].waits.total(); },
        [&](Index i) -> std::vector<std::string> {
          const auto bandwidth = describe_bandwidth(rows[i].bus_bandwidth);
          const std::string& label = job_.communicators[i].label;
          return {label.empty() || everything_ ? describe_communicator(job_, i) : label,
                  std::to_string(rows[i].collectives),
                  percentile(rows[i].skew, 0.5),
                  percentile(rows[i].skew, 0.99),
                  format_duration(rows[i].waits.total()),
                  bandwidth[0],
                  bandwidth[1]};
        });
  }

  void write_links() {
    const auto& findings = report_.findings;
    const bool relevant =
        everything_ || std::ranges::any_of(findings, [](const Finding& f) { return !f.links.empty(); });
    const auto& rows = report_.links;
    const auto has_nic = [](const LinkRow& row) { return !row.from_nic.empty() || !row.to_nic.empty(); };
    write_rows(
        {{"link", "samples", "one way p50", "p99", "jitter p50", "p99", "bandwidth", "of peers",
          std::ranges::any_of(rows, has_nic) ? "NICs" : ""}},
        indices(rows.size(), [&](Index) { return relevant; }), 4,
        [&](Index i) { return rows[i].one_way.quantile(0.9); },
        [&](Index i) -> std::vector<std::string> {
          const LinkRow& row = rows[i];
          const auto bandwidth = describe_bandwidth(row.bandwidth);
          return {fmt::format("{} to {}, channel {}", job_.ranks[row.link.from].number, job_.ranks[row.link.to].number,
                              row.link.channel),
                  std::to_string(row.one_way.count()),
                  percentile(row.one_way, 0.5),
                  percentile(row.one_way, 0.99),
                  percentile(row.jitter, 0.5),
                  percentile(row.jitter, 0.99),
                  bandwidth[0],
                  bandwidth[1],
                  has_nic(row) ? fmt::format("{} to {}", row.from_nic.empty() ? "?" : row.from_nic,
                                             row.to_nic.empty() ? "?" : row.to_nic)
                               : ""};
        });
  }

  void write_switches() {
    const auto& rows = report_.switches;
    write_rows(
        {{"switch", "links", "at fault"}},
        indices(rows.size(), [&](Index i) { return everything_ || !rows[i].slow.empty(); }), 6,
        [&](Index i) { return rows[i].slow.size(); },
        [&](Index i) -> std::vector<std::string> {
          return {rows[i].name, std::to_string(rows[i].links), std::to_string(rows[i].slow.size())};
        });
  }

  void write_coverage() {
    out_ << '\n';
    write_paragraph(
        out_, "Covered ",
        fmt::format("{} of {} ranks. {} matched, {} with stamps from every rank, {} incomplete. {} dropped.",
                    job_.ranks.size(), job_.ranks.size() + job_.missing_ranks.size(),
                    format_count(report_.collectives, "collective"), report_.measured, report_.incomplete,
                    format_count(report_.dropped_records, "record")));
    if (const std::string bursts = describe_bursts(report_); !bursts.empty()) write_paragraph(out_, "Sampled ", bursts);
    if (const std::string skipped = describe(report_.skipped); !skipped.empty())
      write_paragraph(out_, "Skipped ", skipped + ".");
    const auto shown = shown_of(report_.warnings, everything_, 8);
    for (const std::string& warning : shown) write_paragraph(out_, "Warning ", warning);
    write_rest(out_, report_.warnings.size() - shown.size(), "... and {} more warnings");
  }

  std::ostream& out_;
  const Report& report_;
  const Job& job_;
  bool everything_;
};

}  // namespace

void write_text(std::ostream& out, const Report& report, bool everything) {
  TextReport(out, report, everything).write();
}

}  // namespace nccl_skew
