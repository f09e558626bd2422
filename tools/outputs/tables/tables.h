// A job as tables. docs/reference/views.md lists the columns.
#pragma once

#include "outputs/timeline/timeline.h"
#include "table_writer.h"

namespace nccl_skew::exporting {

// One row for each rank and operation.
class OperationsTable {
 public:
  OperationsTable(std::ostream& out, TableFormat format, const Job& job, const Cut& cut);
  void observe(const Segment& segment, const Alignment& alignment);
  // Returns the number of rows.
  std::uint64_t finish();

 private:
  std::unique_ptr<TableWriter> table_;
  const Job& job_;
  const Cut& cut_;
  std::vector<std::string> hosts_;                                  // printable
  std::vector<std::pair<std::string, std::string>> communicators_;  // their ids and names
  std::uint64_t operations_ = 0;
  std::uint64_t rows_ = 0;
};

void write_ranks_table(std::ostream& out, TableFormat format, const Report& report);
void write_links_table(std::ostream& out, TableFormat format, const Report& report);

}  // namespace nccl_skew::exporting
