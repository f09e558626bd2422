// The driver API, which NCCL reaches through cudaGetDriverEntryPoint, and kernel launches.
#include <cuda.h>
#include <dlfcn.h>

#include <cstring>
#include <vector>

#include "gpu/device.h"
#include "gpu/launch.h"
#include "gpu/library.h"
#include "gpu/probe.h"
#include "support.h"

namespace {

template <class T, class Value>
CUresult answer(T* out, Value value) {
  if (out != nullptr) *out = value;
  return CUDA_SUCCESS;
}

// NCCL launches its kernels with one packed buffer of arguments.
CUresult launch_collective(CUstream stream, void** extra) {
  if (extra == nullptr || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER) rig::die("this is not an NCCL kernel");
  const auto* bytes = static_cast<char*>(extra[1]);
  rig::launch_nccl_kernel(stream, {bytes, bytes + *static_cast<size_t*>(extra[3])});
  return CUDA_SUCCESS;
}

}  // namespace

RIG_API CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
RIG_API CUresult cuGetErrorString(CUresult, const char** text) { return answer(text, "rig error"); }
RIG_API CUresult cuGetErrorName(CUresult, const char** text) { return answer(text, "RIG_ERROR"); }
RIG_API CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, rig::current_device()); }
RIG_API CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
RIG_API CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  return answer(value, rig::attribute(which));
}

// A context is its device's number plus one.
RIG_API CUresult cuCtxGetCurrent(CUcontext* context) {
  return answer(context, reinterpret_cast<CUcontext>(std::intptr_t{rig::current_device()} + 1));
}

RIG_API CUresult cuCtxSetCurrent(CUcontext context) {
  if (context != nullptr) rig::current_device() = static_cast<int>(reinterpret_cast<std::intptr_t>(context)) - 1;
  return CUDA_SUCCESS;
}
RIG_API CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return answer(context, reinterpret_cast<CUcontext>(std::intptr_t{device} + 1));
}
RIG_API CUresult cuDeviceGetCount(int* count) { return answer(count, rig::kDevices); }

#undef cuDeviceGetUuid
RIG_API CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  rig::write_uuid(uuid->bytes, device);
  return CUDA_SUCCESS;
}

RIG_API CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  return static_cast<CUresult>(cudaDeviceGetPCIBusId(text, size, device));
}

RIG_API CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                               CUmemAllocationGranularity_flags) {
  return answer(bytes, size_t{2} << 20);
}

RIG_API CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  if (which != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CUDA_ERROR_NOT_SUPPORTED;
  return answer(static_cast<int*>(value), rig::allocation_at(reinterpret_cast<void*>(address)).device);
}

RIG_API CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  const rig::Allocation found = rig::allocation_at(reinterpret_cast<void*>(address));
  if (found.base == nullptr) return CUDA_ERROR_NOT_FOUND;
  answer(base, reinterpret_cast<CUdeviceptr>(found.base));
  return answer(size, found.size);
}

RIG_API CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction, void**, void** extra) {
  return launch_collective(config->hStream, extra);
}

RIG_API CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                unsigned, CUstream stream, void** arguments, void** extra) {
  return rig::is_probe(function) ? rig::launch_probe(stream, arguments) : launch_collective(stream, extra);
}

RIG_API cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }

RIG_API cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  std::memset(attributes, 0, offsetof(cudaFuncAttributes, cacheModeCA));  // the part that every CUDA release has
  return cudaSuccess;
}

RIG_API cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* symbol) {
  *function = static_cast<cudaFunction_t>(const_cast<void*>(symbol));
  return cudaSuccess;
}

RIG_API cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                                     cudaDriverEntryPointQueryResult* status) {
  static void* const self = dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD);
  *function = dlsym(self, name);
  if (*function == nullptr) *function = dlsym(self, (name + std::string("_v2")).c_str());
  if (*function == nullptr) *function = rig::missing_function(name);
  answer(status, cudaDriverEntryPointSuccess);
  return cudaSuccess;
}

#undef cudaGetDriverEntryPoint
RIG_API cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                            cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, rig::kDriverVersion, flags, status);
}
