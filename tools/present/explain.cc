#include "present/explain.h"

#include <fmt/core.h>

#include "model/error.h"
#include "model/format.h"
#include "present/json_writer.h"
#include "present/stalls.h"
#include "present/text.h"

namespace nccl_skew {

void Explanation::observe(const Segment& segment, const Alignment& alignment) {
  for (const Operation& operation : segment.operations) {
    if (function_ ? operation.function != *function_ || operation.sequence != sequence_ : operation.first) continue;
    if (!options_.wants(operation)) continue;
    ++candidates_;
    const Waits waits = waits_of(operation);
    if (chosen_ && waits.total() <= wait_) continue;
    chosen_ = operation;
    wait_ = waits.total();
    errors_.clear();
    first_arrival_ = std::numeric_limits<Nanos>::max();
    for (const Visit& visit : operation.visits) {
      errors_.push_back(alignment.ranks[visit.rank].error);
      first_arrival_ = std::min(first_arrival_, visit.usable() ? visit.arrival : operation.seen);
    }
  }
}

const Operation& Explanation::chosen() const {
  if (!chosen_)
    throw Error(
        function_ ? fmt::format("there is no {} number {} among the chosen operations", name_of(*function_), sequence_)
                  : "there is no operation to explain");
  return *chosen_;
}

void Explanation::write_text(std::ostream& out, const Job& job) const {
  const Operation& operation = chosen();
  const Visit& any = operation.visits.front();
  write_paragraph(
      out, "",
      fmt::format("{}:{} in communicator {}, {} bytes, {} {}, at {}. The ranks waited {} in all.",
                  name_of(operation.function), operation.sequence, describe_communicator(job, operation.communicator),
                  any.bytes, name_of(any.algorithm), name_of(any.protocol), format_duration(as_real(first_arrival_)),
                  format_duration(as_real(wait_))));
  if (function_ && candidates_ > 1)
    write_paragraph(
        out, "",
        fmt::format("It has the most wait of {} with that number; --comm or --ranks chooses another.", candidates_));
  const auto duration = [](Nanos value) { return format_duration(as_real(value)); };
  const auto rank = [&](Index index) { return index == kNobody ? "" : std::to_string(job.ranks[index].number); };
  Table table{{"rank", "host", "arrived", "bound", "wait", "transfer", "waited on", "root", "cause"}};
  for (std::size_t i = 0; i < operation.visits.size(); ++i) {
    const Visit& visit = operation.visits[i];
    std::vector<std::string> row{rank(visit.rank), job.hosts[job.ranks[visit.rank].host].name, name_of(visit.flaw)};
    if (visit.usable()) {
      row.back() = "+" + duration(visit.arrival - first_arrival_);
      row.insert(
          row.end(),
          {errors_[i].finite() ? "±" + format_duration(std::max(errors_[i].upper, -errors_[i].lower)) : "none",
           duration(visit.release - visit.arrival), visit.true_stop ? duration(visit.leave - visit.release) : "unknown",
           rank(visit.blame.waited_for), rank(visit.blame.culprit), main_cause(visit.blame)});
    }
    table.push_back(std::move(row));
  }
  out << '\n';
  write_table(out, table, 2);
}

void Explanation::write_json(std::ostream& out, const Job& job) const {
  const Operation& operation = chosen();
  JsonWriter json(out, 2);
  const auto write_visit = [&](const Visit& visit) {
    json.field("rank", job.ranks[visit.rank].number);
    json.text_or_null("set_aside", name_of(visit.flaw));
    if (!visit.usable()) return;
    json.field("arrival_ns", visit.arrival);
    json.field("wait_ns", visit.release - visit.arrival);
    json.field("transfer_ns", visit.true_stop ? std::optional(visit.leave - visit.release) : std::nullopt);
    json.field("waited_on", rank_number(job, visit.blame.waited_for));
    json.field("root", rank_number(job, visit.blame.culprit));
    json.text_or_null("cause", main_cause(visit.blame));
  };
  json.object([&] {
    json.field("schema_version", 1);
    json.field("function", name_of(operation.function));
    json.field("sequence", operation.sequence);
    json.field("communicator", fmt::format("{:016x}", job.communicators[operation.communicator].id));
    json.key("ranks").array([&] {
      for (const Visit& visit : operation.visits) json.object([&] { write_visit(visit); });
    });
  });
  out << '\n';
}

}  // namespace nccl_skew
