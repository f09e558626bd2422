// One row for each rank and operation. docs/reference/views.md lists the columns.
#pragma once

#include <ostream>

#include "outputs/timeline/timeline.h"

namespace nccl_skew::exporting {

class CsvWriter {
 public:
  CsvWriter(std::ostream& out, const Job& job, const Cut& cut);
  void observe(const Segment& segment, const Alignment& alignment);
  std::uint64_t rows() const { return rows_; }

 private:
  std::ostream& out_;
  const Job& job_;
  const Cut& cut_;
  std::vector<std::string> hosts_;  // as cells
  std::vector<std::string> communicators_;
  std::uint64_t operations_ = 0;
  std::uint64_t rows_ = 0;
};

}  // namespace nccl_skew::exporting
