// Turns an NVTXT file into a report, with the user's Nsight Systems.
#pragma once

#include <ostream>

#include "outputs/nsight/nsight.h"
#include "sources/nsight/nsight.h"
#include "terminal/temporary.h"

namespace nccl_skew::cli {

class NsightReport {
 public:
  // `merge` is the user's report, or empty. Working files go beside `output`.
  NsightReport(const std::string& installation, std::string merge, std::string output);

  bool can_convert() const;
  Temporary working_file(const std::string& extension) const;
  // Of the report to merge into.
  NsightSession read_session() const;
  // `length` is the timeline's.
  void convert(const std::string& nvtxt, Nanos length, std::ostream& out) const;
  // What the user can run where Nsight is.
  void advise(const std::string& nvtxt) const;

 private:
  NsightSession read_session(const std::string& report) const;
  std::vector<std::string> import_command(std::string importer, const std::string& nvtxt,
                                          const std::string& report) const;

  Nsight nsight_;
  std::string merge_;
  std::string output_;
};

}  // namespace nccl_skew::cli
