#include "cuda/probe/image.h"

#ifdef NCCL_SKEW_PROBE_IMAGE
asm(".pushsection .rodata.nccl_skew_probe, \"a\"\n"
    ".balign 16\n"
    ".local nccl_skew_probe_image\n"
    "nccl_skew_probe_image: .incbin \"" NCCL_SKEW_PROBE_IMAGE
    "\"\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char nccl_skew_probe_image[];

const void* nccl_skew::cuda::probe::kernel_image() { return nccl_skew_probe_image; }
#else
const void* nccl_skew::cuda::probe::kernel_image() { return nullptr; }
#endif
