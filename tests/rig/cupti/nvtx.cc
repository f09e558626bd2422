// An NVTX tool, for NVTX_INJECTION64_PATH. It prints each mark with its domain and the raw clock.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstring>
#include <ctime>

namespace {

nvtxDomainHandle_t create_domain(const char* name) { return reinterpret_cast<nvtxDomainHandle_t>(strdup(name)); }

void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  if (domain == nullptr || event->messageType != NVTX_MESSAGE_TYPE_ASCII) return;
  std::printf("mark %s %ld%09ld %s\n", reinterpret_cast<const char*>(domain), now.tv_sec, now.tv_nsec,
              event->message.ascii);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainMarkEx] = reinterpret_cast<NvtxFunctionPointer>(mark);
  return 1;
}
