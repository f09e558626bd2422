#include "heat_map.h"

#include "outputs/words/words.h"

namespace nccl_skew::html {
namespace {

constexpr std::size_t kMaxColumns = 512;
constexpr std::size_t kMaxCells = 640'000;  // of a layer in the page, at two characters each
constexpr float kEmpty = std::numeric_limits<float>::quiet_NaN();

// Two characters: a sign and a size in 32nds of an octave, or 0 for none. assets/heat_map.js decodes it.
void encode(std::string& out, float value) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::size_t code = 0;
  if (!std::isnan(value)) {
    const long size = std::lround(32 * std::log2(1 + std::abs(value)));
    code = 2 * static_cast<std::size_t>(std::min(size + 1, 2047L)) + (value < 0 ? 1 : 0);
  }
  out += {kDigits[code / 64], kDigits[code % 64]};
}

}  // namespace

HeatMap::HeatMap(const Job& job, const Options& options) : job_(job), row_of_(job.ranks.size(), kNobody) {
  ranks_ = indices(job.ranks.size(), [&](Index rank) { return options.wants_rank(rank); });
  ranks_per_row_ = std::max<std::size_t>((ranks_.size() + kMaxRows - 1) / kMaxRows, 1);
  rows_ = (ranks_.size() + ranks_per_row_ - 1) / ranks_per_row_;
  for (std::size_t i = 0; i < ranks_.size(); ++i) row_of_[ranks_[i]] = static_cast<Index>(i / ranks_per_row_);
}

void HeatMap::Cell::merge(const Cell& other) {
  if (other.count == 0) return;
  count += other.count;
  const float share = static_cast<float>(other.count) / static_cast<float>(count);
  for (std::size_t layer = 0; layer < means.size(); ++layer)
    means[layer] += share * (other.means[layer] - means[layer]);
}

void HeatMap::Grid::widen() {
  std::vector<Column> wider((columns.size() + 1) / 2);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    Column& into = wider[i / 2];
    if (into.empty()) {
      into = std::move(columns[i]);
      continue;
    }
    for (std::size_t row = 0; row < columns[i].size(); ++row) into[row].merge(columns[i][row]);
  }
  columns = std::move(wider);
  width *= 2;
}

std::size_t HeatMap::column_at(Nanos time) {
  if (grid_.columns.empty()) begin_ = time;
  const auto index = [&] { return static_cast<std::size_t>(std::max<Nanos>(time - begin_, 0) / grid_.width); };
  while (index() >= kMaxColumns) grid_.widen();
  grid_.columns.resize(std::max(grid_.columns.size(), index() + 1));
  grid_.columns[index()].resize(rows_);
  return index();
}

void HeatMap::add(const Operation& operation, const Alignment& alignment) {
  const auto& calls = operation.calls;
  const bool usable = std::ranges::all_of(calls, &Call::usable);
  if (operation.first || operation.mismatched || calls.size() < 2 || !usable) return;
  std::array<std::vector<double>, 2> arrivals;
  for (const Call& call : calls) {
    const Nanos offset = clock_offset_at(alignment, job_.ranks[call.rank].host, call.arrival).value_or(0);
    arrivals[0].push_back(as_real(call.arrival));
    arrivals[1].push_back(as_real(call.arrival) + as_real(offset));
  }
  const std::array centres{median(arrivals[0]), median(arrivals[1])};
  Column& column = grid_.columns[column_at(to_nanos(centres[0]))];
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (row_of_[calls[i].rank] == kNobody) continue;
    const auto late = [&](std::size_t layer) { return static_cast<float>(arrivals[layer][i] - centres[layer]); };
    column[row_of_[calls[i].rank]].merge({{late(0), late(1)}, 1});
  }
}

void HeatMap::write(JsonWriter& json, Nanos step) const {
  constexpr std::size_t kFewestColumns = 24;
  Grid grid = grid_;
  // Columns narrower than the job's step would show stripes or gaps.
  const auto gappy = [&] {
    const auto empty = std::ranges::count_if(grid.columns, [](auto& c) { return c.empty(); });
    return grid.columns.size() >= 2 * kFewestColumns && (grid.width < step || 10 * empty > std::ssize(grid.columns));
  };
  while (grid.columns.size() > kMaxColumns / 2 || grid.columns.size() * rows_ > kMaxCells || gappy()) grid.widen();

  // A last column that has only just begun would show a part of a step as if it were typical.
  const auto arrivals = [](const Column& column) { return total_of(column, [](Cell c) { return as_real(c.count); }); };
  if (auto& all = grid.columns; all.size() > 1 && 2 * arrivals(all.back()) < arrivals(all[all.size() - 2])) {
    for (std::size_t row = 0; row < rows_; ++row) all[all.size() - 2][row].merge(all.back()[row]);
    all.pop_back();
  }

  json.field("begin", begin_);
  json.field("width", grid.width);
  json.field("columns", grid.columns.size());
  json.field("ranksPerRow", ranks_per_row_);
  const std::vector<Index> firsts = indices(ranks_.size(), [&](Index i) { return i % ranks_per_row_ == 0; });
  json.values("rows", firsts, [&](Index i) { return job_.ranks[ranks_[i]].number; });
  json.values("hosts", firsts, [&](Index i) { return job_.ranks[ranks_[i]].host; });
  for (std::size_t layer = 0; layer < 2; ++layer) {
    std::string cells;
    for (std::size_t row = 0; row < rows_; ++row) {
      for (const Column& column : grid.columns)
        encode(cells, column.empty() || column[row].count == 0 ? kEmpty : column[row].means[layer]);
    }
    json.field(layer == 0 ? "corrected" : "raw", cells);
  }
}

}  // namespace nccl_skew::html
