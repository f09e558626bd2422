#include "samplers/activity/marks.h"

#include <cinttypes>
#include <cstdio>

#include "cuda/activity/nvtx.h"

namespace nccl_skew::plugin {

// tools/outputs/nsight/merge.cc reads this text back.
void mark_operation(std::uint64_t communicator, std::int32_t rank, Function function, std::uint64_t sequence,
                    std::int32_t peer) {
  const std::string_view name = name_of(function);
  char text[128];
  std::snprintf(text, sizeof text, "%.*s:%" PRIu64 " comm=%016" PRIx64 " rank=%d peer=%d",
                static_cast<int>(name.size()), name.data(), sequence, communicator, rank,
                is_message(function) ? peer : -1);
  cuda::nvtx_mark(text);
}

void start_marking() { g_marking.store(cuda::open_nvtx("nccl-skew"), std::memory_order_release); }

}  // namespace nccl_skew::plugin
