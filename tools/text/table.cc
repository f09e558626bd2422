#include "table.h"

#include <algorithm>
#include <sstream>

#include "format.h"

namespace nccl_skew {
namespace {

bool starts_character(char c) { return (static_cast<unsigned char>(c) & 0xc0) != 0x80; }
std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string shortened(std::string text) {
  constexpr std::size_t kWidestCell = 44;
  if (width_of(text) <= kWidestCell) return text;
  std::size_t end = kWidestCell - 3;
  while (!starts_character(text[end])) --end;
  return text.substr(0, end) + "...";
}

}  // namespace

void write_paragraph(std::ostream& out, std::string_view lead, std::string_view text) {
  std::istringstream words(printable(text));
  const std::size_t indent = width_of(lead);
  std::size_t column = indent;
  out << lead;
  for (std::string word; words >> word;) {
    if (column > indent && column + 1 + width_of(word) > kTextWidth) {
      out << '\n' << std::string(column = indent, ' ');
    } else if (column > indent) {
      word.insert(0, " ");
    }
    out << word;
    column += width_of(word);
  }
  out << '\n';
}

void write_table(std::ostream& out, Table rows, std::size_t left_columns) {
  std::vector<std::size_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], width_of(row[i] = shortened(printable(row[i]))));
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += "  " + (i < left_columns ? row[i] + padding : padding + row[i]);
    }
    out << trim_end(line, " ") << '\n';
  }
}

void write_rest(std::ostream& out, std::size_t hidden, std::string_view words) {
  if (hidden > 0) out << fmt::format(fmt::runtime(words), hidden) << "; --all shows them\n";
}

}  // namespace nccl_skew
