// Reduces an operation's channels to one arrival and one leaving.
#pragma once

#include "model/segment.h"

namespace nccl_skew {

// One for each membership of a communicator. It must see the records in the order of the trace.
class StampReader {
 public:
  void read(const trace::Operation& record, int nccl_version, Call& call);

 private:
  // Before 2.31, a send to self counts as work on the GPU but not on the host. From then on, the channels that it
  // used hand every operation the stamps of an earlier one, unless the plugin reads the rings itself.
  struct Shift {
    std::uint64_t after_batch = UINT64_MAX;
    std::uint32_t parts = 0;
    std::uint32_t channels = 1;  // the most that the communicator is known to have

    bool affects(std::uint64_t batch, std::uint32_t channel) const;
  };
  Shift shift_;
};

}  // namespace nccl_skew
