#include "examiners.h"

namespace nccl_skew {

std::vector<std::unique_ptr<Examiner>> make_examiners(const Job&, const Options&) { return {}; }

}  // namespace nccl_skew
