#include "nsight_report.h"

#include <filesystem>
#include <fstream>
#include <iostream>

#include "cli/options/command.h"
#include "cli/output/output.h"
#include "nccl_skew/file.h"
#include "text/format.h"
#include "util/error.h"
#include "util/numbers.h"

namespace nccl_skew::cli {
namespace {

namespace fs = std::filesystem;

// So that no name is taken for an option.
std::string argument(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

// `nsys profile` expands % in the name of its output.
std::string literal(const std::string& path) {
  std::string escaped;
  for (const char c : argument(path)) escaped.append(c == '%' ? 2 : 1, c);
  return escaped;
}

std::vector<std::string> replay_command(std::string nsys, std::string self, const std::string& nvtxt,
                                        const std::string& report) {
  return {std::move(nsys),          "profile", "--trace=nvtx",  "--sample=none", "--cpuctxsw=none",
          "--force-overwrite=true", "-o",      literal(report), std::move(self), "replay",
          argument(nvtxt)};
}

void suggest(const std::vector<std::string>& command, std::string line = " ") {
  for (const std::string& word : command) line += " " + (word.starts_with("--") ? word : shell_quoted(word));
  std::cerr << fmt::format("{}\n", printable(line));
}

}  // namespace

NsightReport::NsightReport(const std::string& installation, std::string merge, std::string output)
    : nsight_(find_nsight(installation)), merge_(std::move(merge)), output_(std::move(output)) {
  if (std::error_code error; !installation.empty() && !fs::exists(installation, error))
    throw Error("--nsight: {} does not exist", installation);
}

// A pipe or a device has no folder to work in.
Temporary NsightReport::working_file(const std::string& extension) const {
  std::error_code error;
  const bool stream = output_.empty() || output_ == "-" || fs::is_other(fs::status(output_, error));
  return Temporary(stream ? (fs::temp_directory_path() / "nccl-skew").string() : output_, extension);
}

bool NsightReport::can_convert() const {
  return !nsight_.importer.empty() ||
         (merge_.empty() && !nsight_.nsys.empty() && exporting::can_replay() && can_hide_processes());
}

NsightSession NsightReport::read_session(const std::string& report) const {
  const Temporary database = working_file(".sqlite");
  export_report(nsight_.nsys, report, database.path());
  return read_nsight_session(database.path());
}

NsightSession NsightReport::read_session() const {
  if (!std::ifstream(merge_)) throw cannot("read", merge_);
  if (read_small_file(merge_).starts_with("SQLite"))
    throw Error(merge_ + ": this is a report's SQLite export; --merge needs the .nsys-rep itself");
  if (nsight_.nsys.empty()) throw Error("--merge needs nsys to read the report; put it on the PATH, or give --nsight");
  return read_session(merge_);
}

std::vector<std::string> NsightReport::import_command(std::string importer, const std::string& nvtxt,
                                                      const std::string& report) const {
  std::vector<std::string> command{std::move(importer), "--cmd", merge_.empty() ? "create" : "merge"};
  if (!merge_.empty()) command.insert(command.end(), {"-i", argument(merge_)});
  command.insert(command.end(), {"-n", argument(nvtxt), "-o", argument(report)});
  return command;
}

void NsightReport::convert(const std::string& nvtxt, Nanos length, std::ostream& out) const {
  const Temporary report = working_file(".nsys-rep");
  if (!nsight_.importer.empty()) {
    run_nsight(import_command(nsight_.importer, nvtxt, report.path()), report.path());
  } else {
    complain(
        "this Nsight has no ImportNvtxt, so the timeline is replayed under nsys. That takes as long as "
        "the timeline lasts, {}, and a little more; --from and --to shorten it",
        format_duration(length));
    const Temporary stream = working_file(".qdstrm");  // which nsys leaves when it cannot finish a report
    run_nsight(replay_command(nsight_.nsys, fs::read_symlink("/proc/self/exe"), nvtxt, report.path()), report.path(),
               Sight::kOwnProcesses);
    if (read_session(report.path()).ranges == 0) {
      throw Error(nsight_.nsys +
                  " is too old for a replay: it dropped every range. Use a later one, or take "
                  "--format nvtxt to a machine with ImportNvtxt");
    }
  }
  out << std::ifstream(report.path(), std::ios::binary).rdbuf();
}

void NsightReport::advise(const std::string& nvtxt) const {
  complain("found no {}, so the timeline is in {}. Where Nsight Systems is installed, run:",
           nsight_.nsys.empty() ? "Nsight Systems" : "ImportNvtxt", nvtxt);
  suggest(import_command("ImportNvtxt", nvtxt, output_));
  if (!merge_.empty() || !exporting::can_replay()) return;
  complain(
      "ImportNvtxt is in its host-linux-* folder. With only nsys, which would store what it sees of other processes, "
      "run this where namespaces are allowed:");
  suggest(replay_command("nsys", "nccl-skew", nvtxt, output_), "  env -i PATH=\"$PATH\" unshare -Urpf --mount-proc");
}

namespace {

int replay(const std::string& path) {
  if (!exporting::can_replay())
    throw Error("this build cannot replay: it was made without the NVTX headers of CUDA 13");
  std::ifstream in(path);
  if (!in) throw cannot("read", path);
  const std::vector<exporting::NvtxtRow> rows = naming(path, [&] { return exporting::read_nvtxt(in); });
  if (environment("NVTX_INJECTION64_PATH").empty())
    throw Error("nothing is listening; run this under `nsys profile --trace=nvtx`");
  exporting::replay(rows);
  return kDone;
}

Command describe(std::string& path) {
  return {"replay",
          "Play an exported NVTXT to nsys, where Nsight has no ImportNvtxt",
          {{.names = "FILE", .value = &path, .help = "From `export --format nvtxt`", .required = true}},
          [&] { return replay(path); }};
}
const Registration kReplay(95, describe);

}  // namespace
}  // namespace nccl_skew::cli
