#include "record/companion.h"

#include "activity/marks.h"

namespace nccl_skew::plugin {

std::unique_ptr<Companion> make_activity_companion(trace::Recording&, const trace::Process&) {
  start_marking();
  return nullptr;
}

}  // namespace nccl_skew::plugin
