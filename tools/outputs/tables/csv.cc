#include <fmt/format.h>

#include "table_writer.h"

namespace nccl_skew::exporting {

namespace {

class CsvWriter final : public TableWriter {
 public:
  CsvWriter(std::ostream& out, std::span<const Column> columns) : out_(out), columns_(columns) {
    for (const Column& column : columns) out << column.name << (&column == &columns.back() ? '\n' : ',');
  }

  void add(const Cell& cell) override {
    if (const auto* text = std::get_if<std::string_view>(&cell)) {
      columns_[column_].type == Column::kName ? quote(*text) : line_.append(*text);
    } else if (const auto* integer = std::get_if<Total>(&cell)) {
      fmt::format_to(fmt::appender(line_), "{}", *integer);
    } else if (const auto* real = std::get_if<double>(&cell)) {
      fmt::format_to(fmt::appender(line_), "{}", *real);
    } else if (const auto* truth = std::get_if<bool>(&cell)) {
      fmt::format_to(fmt::appender(line_), "{}", *truth);
    }
    column_ = (column_ + 1) % columns_.size();
    line_.push_back(column_ == 0 ? '\n' : ',');
    if (column_ != 0) return;
    out_.write(line_.data(), static_cast<std::streamsize>(line_.size()));
    line_.clear();
  }

 private:
  // A spreadsheet runs a cell that starts with one of these, even in quotes. After an apostrophe it is text.
  void quote(std::string_view name) {
    const std::size_t first = name.find_first_not_of(' ');
    if (first == std::string_view::npos) return;
    line_.push_back('"');
    if (std::string_view("=+-@").find(name[first]) != std::string_view::npos) line_.push_back('\'');
    for (const char c : name) {
      if (c == '"') line_.push_back(c);
      line_.push_back(c);
    }
    line_.push_back('"');
  }

  std::ostream& out_;
  std::span<const Column> columns_;
  std::size_t column_ = 0;
  fmt::memory_buffer line_;
};

}  // namespace

std::unique_ptr<TableWriter> csv_format(std::ostream& out, std::span<const Column> columns) {
  return std::make_unique<CsvWriter>(out, columns);
}

}  // namespace nccl_skew::exporting
