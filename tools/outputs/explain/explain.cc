#include "explain.h"

#include "outputs/words/words.h"
#include "text/format.h"
#include "text/json_writer.h"
#include "text/table.h"
#include "util/error.h"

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
    first_arrival_ = kMaxTime;
    for (const Call& call : operation.calls) {
      errors_.push_back(alignment.ranks[call.rank].error);
      first_arrival_ = std::min(first_arrival_, call.usable() ? call.arrival : operation.seen);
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
  const Call& any = operation.calls.front();
  write_paragraph(out, "",
                  fmt::format("{}:{} in communicator {}, {} bytes, {} {}, at {}. The ranks waited {} in all.",
                              name_of(operation.function), operation.sequence,
                              describe_communicator(job, operation.communicator), any.bytes, name_of(any.algorithm),
                              name_of(any.protocol), format_duration(first_arrival_), format_duration(wait_)));
  if (function_ && candidates_ > 1)
    write_paragraph(
        out, "",
        fmt::format("It has the most wait of {} with that number; --comm or --ranks chooses another.", candidates_));
  const auto rank = [&](Index index) { return index == kNobody ? "" : std::to_string(job.ranks[index].number); };
  Table table{{"rank", "host", "arrived", "bound", "wait", "transfer", "waited on", "root", "cause"}};
  for (std::size_t i = 0; i < operation.calls.size(); ++i) {
    const Call& call = operation.calls[i];
    std::vector<std::string> row{rank(call.rank), job.host_of(call.rank).name, name_of(call.flaw)};
    if (call.usable()) {
      row.back() = "+" + format_duration(call.arrival - first_arrival_);
      row.insert(row.end(),
                 {errors_[i].finite() ? "±" + format_duration(std::max(errors_[i].upper, -errors_[i].lower)) : "none",
                  format_duration(call.release - call.arrival),
                  call.true_stop ? format_duration(call.leave - call.release) : "unknown", rank(call.blame.waited_for),
                  rank(call.blame.culprit), main_cause(call.blame)});
    }
    table.push_back(std::move(row));
  }
  out << '\n';
  write_table(out, table, 2);
}

void Explanation::write_json(std::ostream& out, const Job& job) const {
  const Operation& operation = chosen();
  write_document(out, 2, [&](JsonWriter& json) {
    json.field("function", operation.function);
    json.field("sequence", operation.sequence);
    json.field("communicator", format_id(job.communicators[operation.communicator].id));
    json.objects("ranks", operation.calls, [&](const Call& call) {
      json.field("rank", job.ranks[call.rank].number);
      json.text_or_null("set_aside", name_of(call.flaw));
      if (!call.usable()) return;
      json.field("arrival_ns", call.arrival);
      json.field("wait_ns", call.release - call.arrival);
      json.field("transfer_ns", only_if(call.true_stop, call.leave - call.release));
      json.field("waited_on", rank_number(job, call.blame.waited_for));
      json.field("root", rank_number(job, call.blame.culprit));
      json.text_or_null("cause", main_cause(call.blame));
    });
  });
}

}  // namespace nccl_skew
