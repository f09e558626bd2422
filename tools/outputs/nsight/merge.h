// Lines job time up with the time of a user's Nsight report.
//
// The plugin reads its clock and then leaves an NVTX mark, which Nsight stamps a moment later. So among some marks,
// the least difference between the two times is the best estimate of the offset between the two clocks.
#pragma once

#include <map>
#include <unordered_map>

#include "model/nsight_session.h"
#include "outputs/words/words.h"

namespace nccl_skew::exporting {

class LineUp {
 public:
  LineUp(const Job& job, NsightSession session);

  void observe(const Segment& segment, const Alignment& alignment);
  // After the last segment. Throws Error if the report and the job have nothing in common.
  void settle();

  Nanos place(Nanos job_time) const;
  // The job time that the report covers.
  Stretch room() const;
  // "812 marks of node3"
  const std::string& basis() const { return basis_; }

 private:
  struct Pair {
    Nanos job_time;
    Nanos offset;
  };

  const Job& job_;
  bool by_kernels_ = false;  // and not by marks
  NsightSession session_;
  std::unordered_map<std::uint64_t, Nanos> marks_;
  std::map<Index, std::vector<Pair>> pairs_;  // by host
  std::vector<Pair> knots_;
  std::string basis_;
};

}  // namespace nccl_skew::exporting
