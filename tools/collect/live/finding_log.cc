#include "finding_log.h"

#include <fmt/core.h>

#include <utility>

#include "model/report/thresholds.h"
#include "outputs/words/words.h"
#include "text/format.h"

namespace nccl_skew::collect {
namespace {

bool goes_on(const Report& report, const Finding& finding) {
  const Nanos interval =
      (finding.end - finding.begin) / static_cast<Nanos>(std::max<std::uint64_t>(finding.occurrences, 2) - 1);
  const bool lasting = finding.cause == Cause::kClockError;  // seen in every segment, and not counted
  return finding.cause == Cause::kHang ||
         report.end - finding.end <= std::max(threshold::kQuiet, lasting ? 0 : threshold::kQuietIntervals * interval);
}

// A short segment cannot tell one small stall from ranks that leave a checkpoint at different times, nor a link's faint
// jitter from the error in its own fit of the clocks.
bool is_slight(const Finding& finding) {
  if (finding.cause == Cause::kNetworkJitter)
    return finding.pattern != Pattern::kSteady && finding.size < threshold::kSlightJitter && !finding.costly;
  return finding.cause == Cause::kArrivalJitter && finding.occurrences <= 2 && finding.size < threshold::kSlightStall;
}

// Reports come several times a second, the first ones on little evidence. So what a longer look often takes back has to
// prove itself: a GPU that is slower by a percent, or a clock that no bound convicts.
bool is_doubtful(const Report& report, const Finding& finding, double coverage) {
  if (finding.cause == Cause::kClockError) return !finding.proven;
  if (finding.cause != Cause::kArrivalJitter)
    return finding.kind == Kind::kGroup && finding.occurrences < threshold::kFewestSlowTransfers;
  if (finding.occurrences <= 2) return false;
  const bool modest = finding.lost.likely <= threshold::kAboveUnevenness * report.uneven ||
                      report.share_lost(finding.lost.likely) < threshold::kDoubtfulShare * coverage;
  if (finding.origin != Origin::kHost && modest &&
      (!report.steps || report.steps->count < threshold::kFewestSteps || report.end < threshold::kSettling))
    return true;
  // Its occurrences are counted once a step, however many operations of a step are late.
  const double lost = std::max(as_real(finding.size) * as_real(finding.occurrences - 1) * finding.weight,
                               threshold::kTrustInPrice * finding.lost.lower * coverage);
  return finding.kind == Kind::kRole ||
         lost < threshold::kDoubtfulShare * coverage * as_real(finding.end - finding.begin);
}

std::string ending(const std::string& id, const std::string& summary, std::string_view why) {
  return fmt::format("END {}: {} ({})", id, summary, why);
}

}  // namespace

std::vector<std::string> FindingLog::update(Report& report, double coverage, Nanos now,
                                            const std::function<void(const Finding&)>& began) {
  std::vector<std::string> lines;
  std::erase_if(report.findings, [&](const Finding& finding) {
    if (is_slight(finding)) return true;
    const std::string id = finding_id(report.job, finding);
    Entry& entry = entries_[id];
    const bool current = goes_on(report, finding);
    entry.summary = finding.summary;
    entry.reported = now;
    if (!entry.standing_since) entry.standing_since = now;
    const bool recurs = current && (!entry.announced || finding.end > entry.last_occurrence + kSecond);
    // One that takes long to stand out has had much of its longer look already.
    const bool seasoned = finding.costly && finding.end - finding.begin >= threshold::kProbation;
    const bool due = is_doubtful(report, finding, coverage)
                         ? recurs && now - *entry.standing_since >= threshold::kProbation / (seasoned ? 2 : 1)
                         : recurs || !entry.announced;
    if (due && !entry.active) {
      std::string line = fmt::format("BEGIN {} ({}): {}.", id, confidence_of(finding.proven), finding.summary);
      if (const std::string cost = describe_cost(report, finding); !cost.empty()) line += " " + cost;
      for (const std::string& sentence : finding.context) line += " " + sentence;
      lines.push_back(line + " " + finding.advice);
      entry.active = entry.announced = true;
      if (began) began(finding);
    }
    if (entry.active) entry.last_occurrence = finding.end;
    if (!current && std::exchange(entry.active, false)) lines.push_back(ending(id, entry.summary, "it has stopped"));
    return !entry.active;
  });
  for (auto& [id, entry] : entries_) {
    if (entry.reported != now) entry.standing_since.reset();
  }
  // One that is near the threshold comes and goes between reports.
  std::erase_if(entries_, [&](const auto& item) {
    const auto& [id, entry] = item;
    if (now - entry.reported < threshold::kQuiet) return false;
    if (entry.active) lines.push_back(ending(id, entry.summary, "it no longer stands out"));
    return true;
  });
  return lines;
}

std::vector<std::string> FindingLog::end_all(std::string_view why) {
  std::vector<std::string> lines;
  for (const auto& [id, entry] : std::exchange(entries_, {})) {
    if (entry.active) lines.push_back(ending(id, entry.summary, why));
  }
  return lines;
}

}  // namespace nccl_skew::collect
