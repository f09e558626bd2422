// Rank against time: how far from its group's median each rank arrived, by corrected clocks and by raw ones.
#pragma once

#include <array>
#include <vector>

#include "model/report/report.h"
#include "text/json_writer.h"

namespace nccl_skew::html {

// Its size is fixed: columns widen as the run goes on, and ranks beyond kMaxRows share rows.
class HeatMap {
 public:
  static constexpr std::size_t kMaxRows = 4096;

  HeatMap(const Job& job, const Options& options);
  void add(const Operation& operation, const Alignment& alignment);
  // `step` is the job's, or 0 if unknown.
  void write(JsonWriter& json, Nanos step) const;

 private:
  struct Cell {
    std::array<float, 2> means{};  // corrected, then raw
    std::uint32_t count = 0;

    void merge(const Cell& other);
  };
  using Column = std::vector<Cell>;  // empty until something falls in it

  struct Grid {
    Nanos width = 10 * kMicrosecond;
    std::vector<Column> columns;

    void widen();
  };
  std::size_t column_at(Nanos time);

  const Job& job_;
  std::vector<Index> ranks_;   // the chosen ones, in order
  std::vector<Index> row_of_;  // by rank
  std::size_t ranks_per_row_;
  std::size_t rows_;
  Nanos begin_ = 0;
  Grid grid_;
};

}  // namespace nccl_skew::html
