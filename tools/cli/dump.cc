#include "present/dump.h"

#include <memory>

#include "cli/command.h"
#include "cli/output.h"
#include "model/error.h"
#include "read/chunk_cursor.h"
#include "read/files.h"

namespace nccl_skew::cli {
namespace {

int dump(const std::vector<std::string>& paths) {
  const Inputs inputs = find_inputs(paths);
  for (const std::string& warning : inputs.warnings) complain(warning);
  Output output("");
  bool printed = false;
  bool explained = false;
  Skipped skipped;
  skipped[Skip::kFiles] = inputs.passed_over;
  for (const InputFile& file : inputs.files) {
    if (file.kind != FileKind::kTrace) {
      ++skipped[Skip::kFiles];
      continue;
    }
    ChunkCursor cursor(file.path);
    while (const trace::ChunkHeader* header = output.stream() ? cursor.peek() : nullptr) {
      cursor.read([&, stream = header->stream](const trace::Record& record) {
        write_record(output.stream(), stream, record);
        printed = true;
      });
    }
    if (!cursor.damage().empty()) complain(cursor.damage());
    skipped[Skip::kDamagedChunks] += cursor.damaged();
    skipped[Skip::kUnknownRecords] += cursor.unknown();
    explained = explained || !cursor.damage().empty();
  }
  output.commit();
  if (!printed && !explained) throw Error(paths.front() + ": not an nccl-skew trace; `dump` prints only those");
  if (printed) mention(skipped);
  return printed ? kDone : kFailed;
}

Command describe() {
  const auto paths = std::make_shared<std::vector<std::string>>();
  return {"dump",
          "Print a trace's records as JSON lines",
          {{.names = "PATH", .value = paths.get(), .help = "Traces or folders", .required = true}},
          [paths] { return dump(*paths); }};
}
const Registration kDump(90, describe);

}  // namespace
}  // namespace nccl_skew::cli
