
#include "doctor.h"
#include "text/format.h"
#include "text/json_writer.h"
#include "text/table.h"

namespace nccl_skew::doctor {
namespace {

std::string_view name_of(Status status) { return word_for(status, {"ok", "note", "warning", "fault"}); }

auto count(const Checks& checks, Status status) { return std::ranges::count(checks, status, &Check::status); }

}  // namespace

void write_text(std::ostream& out, const Checks& checks) {
  for (const Check& check : checks) {
    write_paragraph(
        out, fmt::format("{:<9}{:<11}", check.status == Status::kFault ? "FAULT" : name_of(check.status), check.name),
        check.finding);
    if (!check.mend.empty()) write_paragraph(out, fmt::format("{:>20}", "mend: "), check.mend);
  }
  out << fmt::format("\n{} and {}.\n", format_count(count(checks, Status::kFault), "fault"),
                     format_count(count(checks, Status::kWarning), "warning"));
}

void write_json(std::ostream& out, const Nccl& nccl, const Checks& checks) {
  write_document(out, 3, [&](JsonWriter& json) {
    json.field("faults", count(checks, Status::kFault));
    json.field("warnings", count(checks, Status::kWarning));
    json.key("nccl").object([&] {
      json.field("version", only_if(nccl.version > 0, nccl.version));
      json.text_or_null("path", nccl.path);
      json.text_or_null("pytorch", nccl.torch);
    });
    json.objects("checks", checks, [&](const Check& check) {
      json.field("name", check.name);
      json.field("status", name_of(check.status));
      json.field("finding", check.finding);
      json.text_or_null("mend", check.mend);
    });
  });
}

}  // namespace nccl_skew::doctor
