// Tables and paragraphs for a terminal. Every piece of text is made printable here.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "util/lists.h"

namespace nccl_skew {

inline constexpr std::size_t kTextWidth = 100;

// Wraps at spaces. Later lines are indented as far as `lead` is wide.
void write_paragraph(std::ostream& out, std::string_view lead, std::string_view text);

// The first row is the heading. The first `left_columns` are aligned left and the rest right.
using Table = std::vector<std::vector<std::string>>;
void write_table(std::ostream& out, Table rows, std::size_t left_columns);

auto shown_of(const auto& items, bool all, std::size_t most) { return at_most(items, all ? items.size() : most); }

// Says how many are left out, if any. `words` have {} for their number.
void write_rest(std::ostream& out, std::size_t hidden, std::string_view words);

}  // namespace nccl_skew
