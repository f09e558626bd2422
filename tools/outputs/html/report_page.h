// The report as one web page.
#pragma once

#include <memory>
#include <ostream>

#include "model/report/report.h"

namespace nccl_skew::html {

// It watches the analysis for what a report leaves out: when things happened. Its memory does not grow with the run.
class ReportPage {
 public:
  ReportPage(const Job& job, const Options& options);
  ~ReportPage();

  void observe(const Segment& segment, const Alignment& alignment);
  void write(std::ostream& out, const Report& report) const;

 private:
  struct Seen;
  std::unique_ptr<Seen> seen_;
};

}  // namespace nccl_skew::html
