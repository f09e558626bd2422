#include <algorithm>

#include "cli/options/command.h"
#include "cli/output/output.h"
#include "outputs/json/json.h"
#include "sources/chunks/chunks.h"
#include "sources/inputs/inputs.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

int dump(const std::vector<std::string>& paths) {
  Inputs inputs = find_inputs(paths);
  if (!contains(inputs.files, FileKind::kTrace, &InputFile::kind))
    throw Error(paths.front() + ": not an nccl-skew trace; `dump` prints only those");
  leave_out_imports(inputs);
  for (const std::string& warning : inputs.warnings) complain(warning);
  Output output("");
  bool printed = false;
  Skipped skipped;
  skipped[Skip::kFiles] = inputs.warnings.size();
  for (const InputFile& file : inputs.files) {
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
  }
  output.commit();
  if (printed) mention(skipped);
  return printed ? kDone : kFailed;
}

Command describe_dump(std::vector<std::string>& paths) {
  return {"dump",
          "Print a trace's records as JSON lines",
          {{.names = "PATH", .value = &paths, .help = "Traces or folders", .required = true}},
          [&] { return dump(paths); }};
}
const Registration kDump(90, describe_dump);

}  // namespace
}  // namespace nccl_skew::cli
