#pragma once

#include "model/examiner.h"

namespace nccl_skew {

// Names the NICs of links and of their findings, lists each host's, and warns of chunks that a collector missed.
std::unique_ptr<Examiner> make_nic_examiner(const Job& job);

}  // namespace nccl_skew
