#include "cuda/activity/nvtx.h"

#ifdef NCCL_SKEW_HAS_NVTX
#include <nvtx3/nvToolsExt.h>

#include "nccl_skew/file.h"

namespace nccl_skew::cuda {
namespace {
nvtxDomainHandle_t g_domain = nullptr;
}  // namespace

bool open_nvtx(const char* domain) {
  // NVTX finds its tool through this variable alone.
  if (environment("NVTX_INJECTION64_PATH").empty()) return false;
  g_domain = nvtxDomainCreateA(domain);
  return true;
}

void nvtx_mark(const char* text) {
  nvtxEventAttributes_t mark{};
  mark.version = NVTX_VERSION;
  mark.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  mark.messageType = NVTX_MESSAGE_TYPE_ASCII;
  mark.message.ascii = text;
  nvtxDomainMarkEx(g_domain, &mark);
}

}  // namespace nccl_skew::cuda
#else
namespace nccl_skew::cuda {

bool open_nvtx(const char* /*domain*/) { return false; }
void nvtx_mark(const char* /*text*/) {}

}  // namespace nccl_skew::cuda
#endif
