#include "nvtxt.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "nccl_skew/number.h"
#include "util/error.h"

namespace nccl_skew::exporting {
namespace {

constexpr std::string_view kFirstLine = "# nccl-skew timeline";

// The causes have the colours of the HTML report.
std::uint32_t colour_of(const Event& event) {
  switch (event.category) {
    case Category::kCollective:
      return event.culprit ? 0xffd55e00 : 0xff6b7686;
    case Category::kArrivalJitter:
      return 0xffe69f00;
    case Category::kNetworkJitter:
      return 0xff0072b2;
    case Category::kTransfer:
      return 0xff009e73;
    case Category::kPhase:
      return 0xff8fd3bf;
    case Category::kNetwork:
      return 0xff56b4e9;
    case Category::kFinding:
      return 0xffcc79a7;
    default:
      return 0xffb4b9c2;
  }
}

// NVTXT has no escapes. A quote would end the text, and a final backslash would keep it from ending.
std::string in_quotes(std::string text) {
  std::ranges::replace(text, '"', '\'');
  return '"' + text + (text.empty() || text.back() == '\\' ? " \"" : "\"");
}

void write_event(std::ostream& out, std::string_view command, Row row, Nanos time, const Event& event) {
  out << fmt::format("{}, {}, {}, {}, 0x{:08X}, {}\n", command, time, row.process, row.thread, colour_of(event),
                     in_quotes(event.qualifier.empty() ? event.name : event.name + " " + event.qualifier));
}

class Fields {
 public:
  explicit Fields(std::string_view line) : rest_(line) {}

  std::string_view word() {
    const std::size_t comma = std::min(rest_.find(','), rest_.size());
    const std::string_view field = rest_.substr(0, comma);
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', comma + 1), rest_.size()));
    return field;
  }
  std::int64_t number(std::int64_t most) {
    std::string_view field = word();
    const bool hex = field.starts_with("0x");
    if (hex) field.remove_prefix(2);
    const std::int64_t value = parse_number<std::int64_t>(field, hex ? 16 : 10).value_or(-1);
    if (value < 0 || value > most) throw Error("a number is missing or out of range");
    return value;
  }
  std::uint32_t id() { return static_cast<std::uint32_t>(number(UINT32_MAX)); }
  Nanos time() { return number(Nanos{1} << 53); }
  Row row() { return {id(), id()}; }
  std::string text() const {
    if (rest_.size() < 2 || rest_.front() != '"' || rest_.back() != '"') throw Error("the quoted text is missing");
    return std::string(rest_.substr(1, rest_.size() - 2));
  }

 private:
  std::string_view rest_;
};

struct Reader {
  std::map<std::uint32_t, std::string> processes;
  std::map<Row, NvtxtRow> rows;
  std::map<Row, std::vector<std::size_t>> open;

  void take(Fields fields) {
    const std::string_view command = fields.word();
    if (command == "NameProcess") {
      const std::uint32_t process = fields.id();
      processes[process] = fields.text();
    } else if (command == "NameOsThread") {
      const Row row = fields.row();
      rows[row].name = fields.text();
    } else if (command == "RangePush" || command == "Marker") {
      const Nanos time = fields.time();
      const Row row = fields.row();
      auto& list = command == "Marker" ? rows[row].marks : rows[row].ranges;
      if (command == "RangePush") open[row].push_back(list.size());
      list.push_back({time, time, fields.id(), fields.text()});
    } else if (command == "RangePop") {
      const Nanos time = fields.time();
      const Row row = fields.row();
      if (open[row].empty()) throw Error("it ends a range that never began");
      NvtxtRange& range = rows[row].ranges[open[row].back()];
      if (time < range.begin) throw Error("a range ends before it begins");
      range.end = time;
      open[row].pop_back();
    } else if (command != "SetFileDisplayName" && !command.starts_with("TimeBase") &&
               !command.starts_with("CategoryId")) {
      throw Error("nccl-skew writes no such command");
    }
  }
};

}  // namespace

NvtxtWriter::NvtxtWriter(std::ostream& out, const std::string& title, bool relative) : out_(out) {
  out_ << kFirstLine
       << "\n@SetFileDisplayName, Name\n"
          "@NameProcess, ProcessId, Name\n"
          "@NameOsThread, ProcessId, ThreadId, Name\n"
          "@RangePush, Time, ProcessId, ThreadId, Color, Message\n"
          "@RangePop, Time, ProcessId, ThreadId\n"
          "@Marker, Time, ProcessId, ThreadId, Color, Message\n"
          "TimeBase = "
       << (relative ? "Relative" : "Manual") << "\nCategoryId = 1\nSetFileDisplayName, " << in_quotes(title) << '\n';
}

void NvtxtWriter::name_process(std::uint32_t process, const std::string& name) {
  out_ << fmt::format("NameProcess, {}, {}\n", process, in_quotes(name));
}

void NvtxtWriter::name_row(Row row, const std::string& name) {
  out_ << fmt::format("NameOsThread, {}, {}, {}\n", row.process, row.thread, in_quotes(name));
}

void NvtxtWriter::push(Row row, Nanos time, const Event& event) { write_event(out_, "RangePush", row, time, event); }
void NvtxtWriter::mark(Row row, Nanos time, const Event& event) { write_event(out_, "Marker", row, time, event); }

void NvtxtWriter::pop(Row row, Nanos time) {
  out_ << fmt::format("RangePop, {}, {}, {}\n", time, row.process, row.thread);
}

std::vector<NvtxtRow> read_nvtxt(std::istream& in) {
  Reader reader;
  std::size_t number = 0;
  for (std::string line; std::getline(in, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (++number == 1 && !line.ends_with(kFirstLine)) throw Error("this is not a timeline that nccl-skew exported");
    if (number == 1 || line.empty() || line[0] == '#' || line[0] == '@') continue;
    naming(fmt::format("line {}", number), [&] { reader.take(Fields(line)); });
  }
  if (std::ranges::any_of(reader.open, [](const auto& row) { return !row.second.empty(); }))
    throw Error("it is cut short: a range never ends");
  std::vector<NvtxtRow> rows;
  for (auto& [id, row] : reader.rows) {
    row.process = reader.processes[id.process];
    if (!row.ranges.empty() || !row.marks.empty()) rows.push_back(std::move(row));
  }
  if (rows.empty()) throw Error("it has no ranges");
  return rows;
}

}  // namespace nccl_skew::exporting
