// A timeline takes two passes over the traces. The first finds its size, its findings and where it lies, so that the
// second can write as it goes.

#include <filesystem>

#include "analysis/analysis.h"
#include "cli/options/values.h"
#include "cli/output/output.h"
#include "nccl_skew/file.h"
#include "nsight_report.h"
#include "outputs/nsight/nsight.h"
#include "outputs/perfetto/perfetto.h"
#include "outputs/tables/tables.h"
#include "outputs/timeline/timeline.h"
#include "sources/sources.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::cli {
namespace {

using namespace exporting;

// A viewer holds a whole timeline in memory, and a browser tab has a few gigabytes.
constexpr double kViewableEvents = 5e6;
constexpr Nanos kLongestNvtxt = Nanos{1} << 53;

struct ExportArguments {
  Selection selection;
  std::string format;
  std::string table;
  std::string output;
  int worst = 0;
  std::optional<Nanos> around;
  std::string merge;
  std::string nsight;
  std::optional<double> warn_above;
};

struct Blind final : Viewer {
  void name_process(std::uint32_t /*process*/, const std::string& /*name*/) override {}
  void name_row(Row /*row*/, const std::string& /*name*/) override {}
  void push(Row /*row*/, Nanos /*time*/, const exporting::Event& /*event*/) override {}
  void pop(Row /*row*/, Nanos /*time*/) override {}
  void mark(Row /*row*/, Nanos /*time*/, const exporting::Event& /*event*/) override {}
};

SegmentObserver observer_of(auto& view) {
  return [&view](const Segment& segment, const Alignment& alignment) { view.observe(segment, alignment); };
}

class Export {
 public:
  explicit Export(const ExportArguments& arguments)
      : arguments_(arguments), inputs_(arguments.selection.paths), cut_{parse_options(arguments.selection)} {
    if (!arguments.merge.empty()) inputs_.push_back(arguments.merge);
    OpenedJob opened = open_job(arguments.selection.paths, choose_job(arguments.selection));
    source_ = std::move(opened.source);
    skipped_ = opened.skipped;
    job_ = source_->job();
    choose_members(arguments.selection, job_, cut_.options);
    warn_of(opened.warnings);
  }

  // Each of the tables that has a path.
  void write_tables(TableFormat format, const std::map<std::string, std::string>& paths) {
    std::map<std::string, Output> outputs;
    for (const auto& [table, path] : paths) outputs.try_emplace(table, path, inputs_);
    narrow();
    std::optional<OperationsTable> operations;
    SegmentObserver observer;
    if (outputs.contains("operations")) {
      operations.emplace(outputs.at("operations").stream(), format, job_, cut_);
      observer = observer_of(*operations);
    }
    const Report report = pass(observer);
    warn_of_losses(report);
    if (operations && operations->finish() == 0) throw Error(kNothing);
    if (outputs.contains("ranks")) write_ranks_table(outputs.at("ranks").stream(), format, report);
    if (outputs.contains("links")) write_links_table(outputs.at("links").stream(), format, report);
    for (auto& [table, output] : outputs) output.commit();
  }

  void write_perfetto() {
    Output output(arguments_.output, inputs_);
    narrow();
    survey();
    PerfettoWriter viewer(output.stream());
    draw(viewer);
    output.commit();
  }

  void write_nsight(bool text_only) {
    const NsightReport nsight(arguments_.nsight, arguments_.merge, arguments_.output);
    const bool converts = !text_only && nsight.can_convert();
    const std::string path = text_only || converts
                                 ? arguments_.output
                                 : std::filesystem::path(arguments_.output).replace_extension(".nvtxt").string();
    Output output(path, inputs_);
    if (!arguments_.merge.empty()) line_up_.emplace(job_, nsight.read_session());
    narrow();
    survey();
    if (place(span_.end) >= kLongestNvtxt) throw Error("Nsight cannot take times beyond 104 days from the job's start");
    if (converts) {
      const Temporary text = nsight.working_file(".nvtxt");
      std::ofstream file(text.path());
      write_nvtxt(file);
      if (!file.flush()) throw cannot("write", text.path());
      nsight.convert(text.path(), span_.end - span_.begin, output.stream());
    } else {
      write_nvtxt(output.stream());
    }
    output.commit();
    if (!text_only && !converts) nsight.advise(path);
  }

 private:
  static constexpr const char* kNothing = "there is no operation in the chosen part of the job";

  Report pass(const SegmentObserver& observer) {
    const auto source = source_ ? std::move(source_) : open_job(arguments_.selection.paths, job_.id).source;
    const Job& job = source->job();
    if (job.ranks.size() != job_.ranks.size() || job.communicators.size() != job_.communicators.size())
      throw Error("the traces gained ranks or communicators while they were read; try again, or export a copy");
    return analyse(*source, cut_.options, observer);
  }

  void warn_of_losses(const Report& report) {
    skipped_ += report.skipped;
    mention(skipped_);
    warn_of(report.warnings);
  }

  // The cuts that depend on what the job did take a pass of their own.
  void narrow() {
    if (line_up_) {
      pass(observer_of(*line_up_));
      naming("cannot line up with " + arguments_.merge, [&] { line_up_->settle(); });
      cut_.room = line_up_->room();
      complain("lined up by " + line_up_->basis());
    }
    if (arguments_.worst == 0) return;
    WorstStalls worst(static_cast<std::size_t>(arguments_.worst));
    pass([&](const Segment& segment, const Alignment&) {
      for (const Operation& operation : segment.operations) {
        if (cut_.keeps(operation)) worst.add(operation);
      }
    });
    cut_.neighbourhoods = worst.neighbourhoods(arguments_.around);
    if (cut_.neighbourhoods->empty()) throw Error("--worst: no rank waited in the chosen part of the job");
  }

  void survey() {
    Blind nobody;
    Timeline timeline(job_, cut_, std::identity(), nobody);
    report_ = pass(observer_of(timeline));
    warn_of_losses(report_);
    if (!timeline.span()) throw Error(kNothing);
    span_ = *timeline.span();
    if (!line_up_ && span_.begin < 0) {
      shift_ = (kMillisecond - 1 - span_.begin) / kMillisecond * kMillisecond;
      complain("times are {} ms later than the report's, as a viewer's cannot be negative", shift_ / kMillisecond);
    }
    if (timeline.crowded_out() > 0) {
      complain("warning: the rows of sends and phases leave out {}, where too many overlap",
               format_count(timeline.crowded_out(), "range"));
    }
    if (as_real(timeline.events()) > arguments_.warn_above.value_or(kViewableEvents)) {
      complain(
          "warning: this timeline has {} ranges and marks, which a viewer may be unable to open. "
          "--worst 10, --from and --to, --ranks or --comm make it smaller",
          timeline.events());
    }
  }

  Nanos place(Nanos time) const { return std::max<Nanos>(line_up_ ? line_up_->place(time) : time + shift_, 0); }

  void draw(Viewer& viewer) {
    Timeline timeline(
        job_, cut_, [this](Nanos time) { return place(time); }, viewer);
    pass(observer_of(timeline));
    timeline.add_findings(report_);
  }

  void write_nvtxt(std::ostream& out) {
    NvtxtWriter viewer(out, "nccl-skew " + clipped(job_.id, 100), line_up_.has_value());
    draw(viewer);
  }

  const ExportArguments& arguments_;
  std::vector<std::string> inputs_;
  Cut cut_;
  std::unique_ptr<Source> source_;  // until the first pass takes it
  Job job_;
  std::optional<LineUp> line_up_;
  Report report_;
  Skipped skipped_;
  Stretch span_;
  Nanos shift_ = 0;
};

// Parquet goes to a folder, with a file for each table, unless one table or one file is named.
std::map<std::string, std::string> table_paths(const ExportArguments& arguments) {
  const std::filesystem::path output = arguments.output;
  if (arguments.format == "csv" || !arguments.table.empty() || output == "-" ||
      (lower_case(output.extension().string()) == ".parquet" && !std::filesystem::is_directory(output)))
    return {{arguments.table.empty() ? "operations" : arguments.table, output}};
  std::error_code error;
  std::filesystem::create_directories(output, error);
  if (error) throw Error("cannot make the folder {}: {}", arguments.output, error.message());
  std::map<std::string, std::string> paths;
  for (const std::string table : {"operations", "ranks", "links"}) paths[table] = output / (table + ".parquet");
  return paths;
}

int run_export(const ExportArguments& arguments) {
  const std::string& format = arguments.format;
  const bool for_nsight = format == "nsight" || format == "nvtxt";
  if (!for_nsight && !(arguments.merge.empty() && arguments.nsight.empty()))
    throw UsageError("--merge and --nsight go with --format nsight or nvtxt");
  if (arguments.around && arguments.worst == 0) throw UsageError("--around goes with --worst");
  if (format == "nsight" && (arguments.output.empty() || arguments.output == "-"))
    throw UsageError("--format nsight needs a file, as in -o job.nsys-rep");
  if (format == "perfetto" && arguments.output.empty())
    throw UsageError("--format perfetto is binary, and needs -o job.pftrace, or -o - for standard output");

  if (format == "parquet" && arguments.output.empty())
    throw UsageError("--format parquet is binary, and needs -o FOLDER for all tables, or -o job.parquet for one");
  const bool tables = format == "csv" || format == "parquet";
  if (!tables && !arguments.table.empty()) throw UsageError("--table goes with --format csv or parquet");

  Export exported(arguments);
  if (for_nsight) {
    exported.write_nsight(format == "nvtxt");
  } else if (tables) {
    exported.write_tables(format == "csv" ? csv_format : parquet_format, table_paths(arguments));
  } else {
    exported.write_perfetto();
  }
  return kDone;
}

Command describe_export(ExportArguments& arguments) {
  const std::vector<Option> options{
      {.names = "--format",
       .value = &arguments.format,
       .choices = {"nsight", "nvtxt", "perfetto", "csv", "parquet"},
       .required = true},
      {.names = "--table",
       .value = &arguments.table,
       .help = "Only this table (default: operations, or all in a folder)",
       .choices = {"operations", "ranks", "links"}},
      output_option(arguments.output),
      {"--worst", &arguments.worst, "Only the neighbourhoods of this many of the worst stalls", "COUNT"},
      {"--around", parsed(arguments.around, parse_duration),
       "How much to keep on either side of a stall (default: twice its length)", "TIME"},
      {"--merge", &arguments.merge, "Add the rows to a copy of this Nsight report of the same run", "REPORT"},
      {"--nsight", &arguments.nsight, "Nsight Systems' folder, or its nsys (default: search)", "PATH"},
      {"--warn-above", &arguments.warn_above, "Warn of a timeline with more ranges (default: 5000000)", "COUNT"}};
  return {"export", "Write the job's timeline for Nsight Systems or Perfetto, or its tables as CSV or Parquet",
          selection_options(arguments.selection, options), [&] { return run_export(arguments); }};
}
const Registration kExport(35, describe_export);

}  // namespace
}  // namespace nccl_skew::cli
