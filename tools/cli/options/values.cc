#include "values.h"

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "parallel/threads.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

std::vector<std::pair<std::int64_t, std::int64_t>> parse_ranges(const std::string& list) {
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  for (const std::string& item : split(list, ',')) {
    std::string_view rest = item;
    const auto first = take_number<std::int64_t>(rest);
    auto last = first;
    if (rest.starts_with('-')) last = take_number<std::int64_t>(rest = rest.substr(1));
    if (!first || !last || *first < 0 || *last < *first || !rest.empty())
      throw UsageError("--ranks: \"{}\" is not a rank or a range such as 0-7", item);
    ranges.emplace_back(*first, *last);
  }
  return ranges;
}

Nanos parse_moment(std::string_view option, std::string_view text) {
  if (text.find_first_of(":/-", 1) == std::string_view::npos || contains(text, "e-"))
    return parse_duration(option, text);
  return parse_time(option, text).ns;  // which throws
}

void place_utc_window(const Selection& selection, const Job& job, Options& options) {
  for (const auto& [text, time] : {std::pair(&selection.from, &options.from), std::pair(&selection.to, &options.to)}) {
    const std::optional<WallTime> utc = parse_utc(*text);
    if (!utc) continue;
    if (!job.started)
      throw Error("the files of job {} have no UTC times; give times from its start, such as 90s", job.id);
    *time = to_nanos(as_real(*utc - job.started) * (1 + job.drift));
  }
  if (options.to < 0 || options.from > options.to)
    throw Error("that is no time of job {}, which began at {}", job.id, format_utc(job.started));
}

}  // namespace

WallTime parse_time(std::string_view option, std::string_view text) {
  if (const auto time = parse_utc(text)) return *time;
  throw UsageError("{}: \"{}\" is not a UTC time with its year first, such as 2026-03-01T02:10:07Z", option, text);
}

double parse_share(std::string_view option, std::string_view text) {
  if (const auto percent = parse_quantity(text, {{"%", 1}}); percent && *percent <= 100) return *percent / 100;
  throw UsageError("{}: \"{}\" is not a share such as 5%", option, text);
}

JobChoice choose_job(const Selection& selection) {
  return {selection.job, parse_utc(selection.to).value_or(parse_utc(selection.from).value_or(WallTime{}))};
}

Nanos parse_duration(std::string_view option, std::string_view text) {
  if (const auto duration = parse_span(text)) return *duration;
  throw UsageError("{}: \"{}\" is not a duration; give a number and a unit, such as 50us, 1.5s or 10m", option, text);
}

double parse_drift(std::string_view option, std::string_view text) {
  if (const auto ppb = parse_quantity(text, {{"", 1}, {"ppb", 1}, {"ppm", 1e3}}); ppb && *ppb <= 1e12) return *ppb;
  throw UsageError("{}: \"{}\" is not a drift such as 100ppb or 2ppm", option, text);
}

Options parse_options(const Selection& selection) {
  Options options;
  options.clock_tolerance = parse_duration("--clock-tolerance", selection.clock_tolerance);
  if (!selection.from.empty() && !parse_utc(selection.from)) options.from = parse_moment("--from", selection.from);
  if (!selection.to.empty() && !parse_utc(selection.to)) options.to = parse_moment("--to", selection.to);
  if (options.from > options.to ||
      parse_utc(selection.from).value_or(WallTime{}) > parse_utc(selection.to).value_or(WallTime{kMaxTime}))
    throw UsageError("--from is after --to");
  parse_ranges(selection.ranks);
  if (selection.threads > 0) set_thread_count(static_cast<std::size_t>(selection.threads));
  return options;
}

void choose_members(const Selection& selection, const Job& job, Options& options) {
  options.stretches = job.detail;
  place_utc_window(selection, job, options);
  if (const auto ranges = parse_ranges(selection.ranks); !ranges.empty()) {
    for (const Rank& rank : job.ranks) {
      options.ranks.push_back(std::ranges::any_of(
          ranges, [&](const auto& r) { return rank.number >= r.first && rank.number <= r.second; }));
    }
    if (!contains(options.ranks, true)) throw Error("--ranks: job {} has none of {}", job.id, selection.ranks);
  }
  for (const std::string& wanted : selection.communicators) {
    options.communicators.resize(job.communicators.size());
    bool found = false;
    for (std::size_t i = 0; i < job.communicators.size(); ++i) {
      const Communicator& one = job.communicators[i];
      const bool by_id = wanted.size() >= 4 && format_id(one.id).starts_with(wanted);
      if (by_id || one.name == wanted || one.description == wanted || one.name.starts_with(wanted + ":") ||
          one.name == "pg " + wanted)
        found = options.communicators[i] = true;
    }
    if (!found)
      throw Error(
          "--comm: job {} has no communicator named {}, or with an id that starts so; `report --all` lists them",
          job.id, wanted);
  }
}

Limit::Limit(const std::string& text) : text_(text), subject_(text.substr(0, text.find_first_of(">="))) {
  const auto one_of = [&](std::initializer_list<std::string_view> names) { return contains(names, subject_); };
  const bool cause = one_of({"any", "arrival_jitter", "network_jitter", "clock_error", "hang"});
  if (subject_ == text && (cause || subject_ == "incomplete")) return;
  if (subject_ == text || !(cause || one_of({"lost", "wait", "skew", "step"}))) {
    throw UsageError(
        "--fail-on: \"{}\" is not any, a cause, incomplete, CAUSE=SIZE, lost=SHARE, lost=TIME, wait=SHARE, "
        "wait=TIME, skew=TIME, step=SHARE or step=TIME",
        text);
  }
  const std::string_view value = std::string_view(text).substr(subject_.size() + 1);
  if (one_of({"lost", "wait", "step"}) && value.ends_with('%')) {
    share_ = parse_quantity(value, {{"%", 1}});
    if (!share_) throw UsageError("--fail-on: \"{}\" has no percentage", text);
  } else {
    duration_ = parse_duration("--fail-on", value);
  }
}

std::string Limit::check_step(const Report& report) const {
  if (!report.steps || !report.baseline || !report.baseline->step)
    throw Error("--fail-on step: this run or the baseline has no steps that could be timed");
  const double before = report.baseline->step->total();
  const double rise = report.steps->mean.total() - before;
  if (share_ ? 100 * rise <= *share_ * before : rise <= as_real(*duration_)) return "";
  return fmt::format("a step takes {}, which is {} longer than the baseline's", format_duration(before + rise),
                     format_share(rise / before));
}

std::string Limit::check(const Report& report) const {
  std::string found;
  if (subject_ == "incomplete") {
    if (report.incomplete + report.dropped_records + report.job.missing_ranks.size() > 0 || report.measured == 0)
      found = "the trace does not cover the whole job";
  } else if (subject_ == "lost") {
    if (!report.priced()) throw Error("--fail-on: these files do not tell how much time was lost");
    const double share = report.share_lost(report.lost.likely);
    if (share_ ? 100 * share > *share_ : report.lost.likely > as_real(*duration_))
      found = fmt::format("{} is lost, {} of the run", format_duration(report.lost.likely), format_share(share));
  } else if (subject_ == "step") {
    found = check_step(report);
  } else if (subject_ == "wait") {
    const double share = report.share_of_run(report.waits.total());
    if (share_ ? 100 * share > *share_ : report.waits.total() > *duration_) {
      found = fmt::format("wait is {}, {} of the run", format_duration(report.waits.total()), format_share(share));
    }
  } else if (subject_ == "skew") {
    for (Index rank = 0; rank < report.ranks.size() && found.empty(); ++rank) {
      const Nanos skew = report.ranks[rank].skew.quantile(0.99);
      if (report.options.wants_rank(rank) && skew > *duration_)
        found = fmt::format("the p99 skew of {} is {}", describe_rank(report.job, rank), format_duration(skew));
    }
  } else {
    for (const Finding& finding : report.findings) {
      if (found.empty() && (subject_ == "any" || subject_ == name_of(finding.cause)) &&
          finding.size > duration_.value_or(-1))
        found = finding.summary;
    }
  }
  return found.empty() ? found : fmt::format("--fail-on {}: {}", text_, found);
}

}  // namespace nccl_skew::cli
