#include "names.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

std::optional<std::int64_t> step_at(const Report& report, Nanos time) {
  if (!report.steps) return std::nullopt;
  const auto& times = report.steps->times;
  const auto step = std::ranges::partition_point(times, [&](const auto& one) { return one.second.end < time; });
  return step != times.end() && step->second.begin <= time ? std::optional<std::int64_t>(step->first) : std::nullopt;
}

Place place_of(const Measurements& measured, const Report& report, const Finding& finding) {
  Place place{finding.communicator};
  if (finding.cause == Cause::kArrivalJitter) {
    const StallSums sums = measured.attribution.stalls().around(finding.ranks, finding.size);
    const StallSums::Worst& worst = sums.worst;
    // The steps that we count are not the job's own, so the two are never mixed.
    const bool marked =
        std::ranges::any_of(measured.last_marks, [](const auto& last) { return last.second.step >= 0; });
    if (sums.groups.empty()) return place;
    place = {std::ranges::max(sums.groups, {}, [](const auto& group) { return group.second; }).first,
             worst.step >= 0 ? worst.step
             : marked        ? std::nullopt
                             : step_at(report, worst.time),
             worst.phase};
    if (const std::string* usual = sums.extra.phase_over(sums.late / 2)) place.phase = *usual;
  } else if (finding.cause == Cause::kHang && !finding.ranks.empty()) {
    const auto last = measured.last_marks.find(report.job.ranks[finding.ranks.front()].process);
    if (last == measured.last_marks.end()) return place;
    if (last->second.step >= 0) place.step = last->second.step;
    place.phase = last->second.phase;
  }
  return place;
}

std::string describe(const Job& job, const Finding& finding) {
  const Place& place = finding.place;
  const bool hang = finding.cause == Cause::kHang;
  std::string words;
  if (finding.cause == Cause::kArrivalJitter && place.group != kNobody) words = job.communicators[place.group].label;
  if (place.step) list_item(words, "step " + format_thousands(*place.step));
  if (!place.phase.empty()) list_item(words, place.phase);
  if (words.empty()) return "";
  if (hang) return fmt::format("The last mark of {} is: {}.", describe_ranks(job, {finding.ranks.front()}), words);
  return fmt::format("{} in {}.", finding.occurrences <= 1 ? "It was" : "It was worst", words);
}

}  // namespace

void place_findings(const Measurements& measured, Report& report) {
  for (Finding& finding : report.findings) {
    finding.place = place_of(measured, report, finding);
    if (std::string sentence = describe(report.job, finding); !sentence.empty())
      finding.context.insert(finding.context.begin(), std::move(sentence));
  }
}

}  // namespace nccl_skew
