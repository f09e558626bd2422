#include "pace_data.h"

#include "outputs/words/words.h"
#include "page.h"

namespace nccl_skew::html {
namespace {

void write_bars(JsonWriter& json, const Report& report) {
  constexpr std::size_t kMaxChanges = 8;
  const auto bar = [&](const std::string& label, const StepTime& time) {
    json.row(label, time.compute, time.wait, time.transfer);
  };
  if (report.baseline && report.baseline->step) bar("Baseline", *report.baseline->step);
  bar("This run", report.steps->mean);
  const auto& changes = report.steps->changes;
  for (std::size_t i = 0; i < std::min(changes.size(), kMaxChanges); ++i) {
    if (i == 0) bar("Before step " + std::to_string(changes[i].step), changes[i].before);
    bar("From step " + std::to_string(changes[i].step), changes[i].after);
  }
}

void write_baseline(JsonWriter& json, const BaselineComparison& baseline) {
  constexpr std::size_t kMaxDifferences = 100;
  write_sentence(json, "summary", baseline.summary);
  json.list("differences", at_most(baseline.differences, kMaxDifferences), [&](const Difference& difference) {
    json.row(clipped(difference.subject, 200), clipped(difference.baseline, 200), clipped(difference.now, 200));
  });
}

}  // namespace

void write_pace(JsonWriter& json, const Report& report) {
  if (report.baseline) json.key("baseline").object([&] { write_baseline(json, *report.baseline); });
  if (!report.steps) return;
  json.field("count", report.steps->seen);
  json.field("median", report.steps->median);
  json.field("p99", report.steps->p99);
  json.field("earlyStops", report.steps->early_stops);
  json.key("bars").array([&] { write_bars(json, report); });
}

}  // namespace nccl_skew::html
