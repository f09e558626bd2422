// NVTXT, the text that Nsight Systems' ImportNvtxt reads.
#pragma once

#include <istream>
#include <ostream>

#include "outputs/timeline/timeline.h"

namespace nccl_skew::exporting {

class NvtxtWriter final : public Viewer {
 public:
  // Times that are `relative` count from the start of the report that the file will be merged into.
  NvtxtWriter(std::ostream& out, const std::string& title, bool relative);

  void name_process(std::uint32_t process, const std::string& name) override;
  void name_row(Row row, const std::string& name) override;
  void push(Row row, Nanos time, const Event& event) override;
  void pop(Row row, Nanos time) override;
  void mark(Row row, Nanos time, const Event& event) override;

 private:
  std::ostream& out_;
};

struct NvtxtRange {
  Nanos begin = 0;
  Nanos end = 0;  // the same for a mark
  std::uint32_t colour = 0;
  std::string text;
};

struct NvtxtRow {
  std::string process;
  std::string name;
  std::vector<NvtxtRange> ranges;  // in the order in which they began
  std::vector<NvtxtRange> marks;
};

// Reads what NvtxtWriter wrote, and no other dialect. Throws Error, which names the line.
std::vector<NvtxtRow> read_nvtxt(std::istream& in);

}  // namespace nccl_skew::exporting
