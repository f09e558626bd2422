#include "pace.h"

#include "outputs/words/words.h"

namespace nccl_skew {

namespace {

StepTime minus(const StepTime& a, const StepTime& b) {
  return {a.compute - b.compute, a.wait - b.wait, a.transfer - b.transfer};
}

void write_step_time(JsonWriter& json, std::string_view name, const std::optional<StepTime>& step) {
  json.object_or_null(name, step, [&](const StepTime& time) {
    json.field("total", to_nanos(time.compute) + to_nanos(time.wait) + to_nanos(time.transfer));
    json.field("compute", to_nanos(time.compute));
    json.field("wait", to_nanos(time.wait));
    json.field("transfer", to_nanos(time.transfer));
  });
}

void write_steps(JsonWriter& json, const Report& report, const Steps& steps) {
  json.field("seen", steps.seen);
  json.field("count", steps.count);
  json.field("first", steps.first);
  json.field("operations", steps.operations);
  json.field("p50_ns", steps.median);
  json.field("p99_ns", steps.p99);
  write_step_time(json, "mean_ns", steps.mean);
  json.objects("changes", steps.changes, [&](const StepChange& change) {
    json.field("step", change.step);
    json.field("time_ns", change.time);
    json.field("utc_ns", report.utc_at(change.time));
    write_step_time(json, "before_ns", change.before);
    write_step_time(json, "after_ns", change.after);
  });
}

void write_baseline(JsonWriter& json, const Report& report, const BaselineComparison& baseline) {
  json.field("job", baseline.job);
  write_step_time(json, "step_ns", baseline.step);
  write_step_time(
      json, "change_ns",
      baseline.step && report.steps ? std::optional(minus(report.steps->mean, *baseline.step)) : std::nullopt);
  json.text_or_null("explained_by", baseline.explained_by);
  json.field("summary", baseline.summary);
  json.objects("differences", baseline.differences, [&](const Difference& difference) {
    json.field("subject", difference.subject);
    json.text_or_null("baseline", difference.baseline);
    json.text_or_null("now", difference.now);
  });
}

void write_period(JsonWriter& json, const Report& report, const Period& period) {
  json.field("begin_ns", period.begin);
  json.field("end_ns", period.end);
  json.field("begin_utc_ns", report.utc_at(period.begin));
  json.field("operations", period.operations);
  json.field("bytes", static_cast<Total>(period.bytes));
  json.field("share_in_nccl", period.busy);
  json.field("least_in_nccl", rank_number(report.job, period.least_busy));
  json.field("longest_stall_ns", period.stall);
  json.field("longest_stall_end_ns", only_if(period.stall > 0, period.stall_end));
}

}  // namespace

void write_bandwidth(JsonWriter& json, std::string_view name, const std::optional<Bandwidth>& measured) {
  json.object_or_null(name, measured, [&](const Bandwidth& bandwidth) {
    json.field("bytes_per_s", to_nanos(bandwidth.rate));
    json.field("comparable_bytes_per_s",
               bandwidth.comparable ? std::optional(to_nanos(*bandwidth.comparable)) : std::nullopt);
    json.field("function", bandwidth.function);
    json.field("bytes", bandwidth.bytes);
  });
}

void write_pace_members(JsonWriter& json, const Report& report) {
  json.object_or_null("steps", report.steps, [&](const Steps& steps) { write_steps(json, report, steps); });
  json.object_or_null("baseline", report.baseline, [&](const auto& good) { write_baseline(json, report, good); });
  json.objects("history", report.history, [&](const Period& period) { write_period(json, report, period); });
}

}  // namespace nccl_skew
