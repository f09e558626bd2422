#include "pace.h"

#include "outputs/words/words.h"
#include "text/format.h"
#include "text/table.h"

namespace nccl_skew {
namespace {

std::string describe_rate(double bytes_a_second) {
  const auto [size, unit] = bytes_a_second >= 1e9   ? std::pair(1e9, "GB/s")
                            : bytes_a_second >= 1e6 ? std::pair(1e6, "MB/s")
                                                    : std::pair(1e3, "kB/s");
  const double value = bytes_a_second / size;
  return fmt::format("{:.{}f} {}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, unit);
}

std::string describe_parts(const StepTime& time) {
  return fmt::format("compute {}, wait {}, transfer {}", format_duration(time.compute), format_duration(time.wait),
                     format_duration(time.transfer));
}

std::string describe_detail(const Report& report) {
  std::string text;
  for (const Stretch& stretch : report.job.detail) {
    const Nanos end = std::min(stretch.end, report.last_heard.value_or(report.end));
    const Nanos begin = std::max<Nanos>(stretch.begin, 0);
    if (end > begin) list_item(text, format_duration(end - begin) + " from " + format_utc(report.utc_at(begin)));
  }
  return text.empty() ? "none of the run" : text;
}

}  // namespace

std::array<std::string, 2> describe_bandwidth(const std::optional<Bandwidth>& bandwidth) {
  if (!bandwidth) return {"-", "-"};
  return {describe_rate(bandwidth->rate),
          bandwidth->comparable.value_or(0) > 0
              ? fmt::format("{:.0f}%", 100 * bandwidth->rate / bandwidth->comparable.value_or(1))
              : "-"};
}

void write_steps(std::ostream& out, const Report& report) {
  if (!report.steps) return;
  const Steps& steps = *report.steps;
  std::string text = fmt::format("{} of {}, {} each: {}.", steps.seen, format_count(steps.operations, "operation"),
                                 format_duration(steps.mean.total()), describe_parts(steps.mean));
  for (const StepChange& change : steps.changes) {
    const std::string when = describe_utc(report, change.time, change.time);
    text += fmt::format(" At step {} ({}) it went from {} to {}: {}.", change.step,
                        when.empty() ? format_duration(change.time) : when, format_duration(change.before.total()),
                        format_duration(change.after.total()), describe_parts(change.after));
  }
  write_paragraph(out, "Steps   ", text);
}

void write_baseline(std::ostream& out, const Report& report) {
  if (!report.baseline) return;
  write_paragraph(out, "", report.baseline->summary);
  if (report.baseline->differences.empty())
    write_paragraph(out, "  ", "No difference was found in hosts, NCCL, settings, algorithm or transport.");
  for (const Difference& difference : report.baseline->differences) {
    const auto shown = [](const std::string& value) { return value.empty() ? "(none)" : value; };
    write_paragraph(
        out, "  - ",
        fmt::format("{}: {} in place of {}", difference.subject, shown(difference.now), shown(difference.baseline)));
  }
  out << '\n';
}

// In a short table the first and last periods stay, and those with the longest stalls.
void write_history(std::ostream& out, const Report& report, bool everything) {
  constexpr std::size_t kShown = 6;
  const auto& history = report.history;
  const bool partial = !report.job.detail.empty();
  if (partial) {
    out << '\n';
    write_paragraph(out, "Detail  ", "Findings and totals cover only " + describe_detail(report) + ".");
  }
  if (history.empty() || (!partial && !everything && report.collectives + report.incomplete > 0)) return;
  std::vector<std::size_t> rows(history.size());
  std::iota(rows.begin(), rows.end(), 0);
  const auto weight = [&](std::size_t i) { return std::pair(i == 0 || i + 1 == history.size(), history[i].stall); };
  std::ranges::stable_sort(rows, std::greater(), weight);
  if (!everything) rows.resize(std::min(rows.size(), kShown));
  std::ranges::sort(rows);
  Table table{{"period from", "length", "operations/s", "data", "in NCCL", "least", "longest stall", "ending"}};
  for (const std::size_t row : rows) {
    const Period& period = history[row];
    const double seconds = as_real(period.end - period.begin) / as_real(kSecond) * as_real(report.job.ranks.size());
    table.push_back({format_utc(report.utc_at(period.begin)), format_duration(period.end - period.begin),
                     fmt::format("{:.1f}", as_real(period.operations) / seconds), describe_rate(period.bytes / seconds),
                     format_share(period.busy),
                     period.least_busy != kNobody ? describe_ranks(report.job, {period.least_busy}) : "-",
                     format_duration(period.stall),
                     period.stall > 0 ? format_utc(report.utc_at(period.stall_end)).substr(11, 8) : "-"});
  }
  out << '\n';
  write_table(out, table, 1);
  write_rest(out, history.size() - rows.size(), "  ... and {} more with less");
}

}  // namespace nccl_skew
