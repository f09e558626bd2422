#include "record/companion.h"

namespace nccl_skew::plugin {

std::unique_ptr<Companion> make_hardware_companion(trace::Recording&, const trace::Process&) { return nullptr; }

}  // namespace nccl_skew::plugin
