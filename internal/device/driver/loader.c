//go:build cuda

// The driver's functions, forwarded to a libcuda.so.1 that is opened on demand.

#include <dlfcn.h>

#include "native.h"

// cuda.h renames many functions to their current version, and so does this.
#define QUOTE(text) #text
#define SYMBOL(name) QUOTE(name)

// The functions that gox calls. The compiler holds each to its prototype in cuda.h.
#define FORWARDED(X) \
  X(cuDriverGetVersion, (int* a), (a)) \
  X(cuGetErrorName, (CUresult a, const char** b), (a, b)) \
  X(cuGetErrorString, (CUresult a, const char** b), (a, b)) \
  X(cuDeviceGetCount, (int* a), (a)) \
  X(cuDeviceGet, (CUdevice* a, int b), (a, b)) \
  X(cuDeviceGetName, (char* a, int b, CUdevice c), (a, b, c)) \
  X(cuDeviceGetAttribute, (int* a, CUdevice_attribute b, CUdevice c), (a, b, c)) \
  X(cuDeviceTotalMem, (size_t* a, CUdevice b), (a, b)) \
  X(cuDeviceCanAccessPeer, (int* a, CUdevice b, CUdevice c), (a, b, c)) \
  X(cuDevicePrimaryCtxRetain, (CUcontext* a, CUdevice b), (a, b)) \
  X(cuDevicePrimaryCtxRelease, (CUdevice a), (a)) \
  X(cuCtxSetCurrent, (CUcontext a), (a)) \
  X(cuCtxEnablePeerAccess, (CUcontext a, unsigned b), (a, b)) \
  X(cuMemGetInfo, (size_t* a, size_t* b), (a, b)) \
  X(cuMemAlloc, (CUdeviceptr* a, size_t b), (a, b)) \
  X(cuMemFree, (CUdeviceptr a), (a)) \
  X(cuMemcpyHtoDAsync, (CUdeviceptr a, const void* b, size_t c, CUstream d), (a, b, c, d)) \
  X(cuMemcpyDtoHAsync, (void* a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d)) \
  X(cuMemcpyDtoDAsync, (CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d)) \
  X(cuMemcpyPeerAsync, (CUdeviceptr a, CUcontext b, CUdeviceptr c, CUcontext d, size_t e, CUstream f), (a, b, c, d, e, f)) \
  X(cuMemsetD8Async, (CUdeviceptr a, unsigned char b, size_t c, CUstream d), (a, b, c, d)) \
  X(cuStreamCreate, (CUstream* a, unsigned b), (a, b)) \
  X(cuStreamSynchronize, (CUstream a), (a)) \
  X(cuStreamWaitEvent, (CUstream a, CUevent b, unsigned c), (a, b, c)) \
  X(cuEventCreate, (CUevent* a, unsigned b), (a, b)) \
  X(cuEventRecord, (CUevent a, CUstream b), (a, b)) \
  X(cuEventQuery, (CUevent a), (a)) \
  X(cuEventSynchronize, (CUevent a), (a)) \
  X(cuStreamQuery, (CUstream a), (a)) \
  X(cuMemHostAlloc, (void** a, size_t b, unsigned c), (a, b, c)) \
  X(cuMemFreeHost, (void* a), (a)) \
  X(cuStreamBeginCapture, (CUstream a, CUstreamCaptureMode b), (a, b)) \
  X(cuStreamEndCapture, (CUstream a, CUgraph* b), (a, b)) \
  X(cuGraphCreate, (CUgraph* a, unsigned b), (a, b)) \
  X(cuGraphDestroy, (CUgraph a), (a)) \
  X(cuGraphAddKernelNode, (CUgraphNode* a, CUgraph b, const CUgraphNode* c, size_t d, const CUDA_KERNEL_NODE_PARAMS* e), (a, b, c, d, e)) \
  X(cuGraphAddChildGraphNode, (CUgraphNode* a, CUgraph b, const CUgraphNode* c, size_t d, CUgraph e), (a, b, c, d, e)) \
  X(cuGraphInstantiateWithFlags, (CUgraphExec* a, CUgraph b, unsigned long long c), (a, b, c)) \
  X(cuGraphExecKernelNodeSetParams, (CUgraphExec a, CUgraphNode b, const CUDA_KERNEL_NODE_PARAMS* c), (a, b, c)) \
  X(cuGraphExecChildGraphNodeSetParams, (CUgraphExec a, CUgraphNode b, CUgraph c), (a, b, c)) \
  X(cuGraphUpload, (CUgraphExec a, CUstream b), (a, b)) \
  X(cuGraphLaunch, (CUgraphExec a, CUstream b), (a, b)) \
  X(cuGraphExecDestroy, (CUgraphExec a), (a)) \
  X(cuEventDestroy, (CUevent a), (a)) \
  X(cuModuleLoadData, (CUmodule* a, const void* b), (a, b)) \
  X(cuModuleGetFunction, (CUfunction* a, CUmodule b, const char* c), (a, b, c))

// Those that it can do without.
#define OPTIONAL(X) \
  X(cuEventElapsedTime, (float* a, CUevent b, CUevent c), (a, b, c)) \
  X(cuDeviceGetPCIBusId, (char* a, int b, CUdevice c), (a, b, c)) \
  X(cuMemGetAllocationGranularity, (size_t* a, const CUmemAllocationProp* b, CUmemAllocationGranularity_flags c), (a, b, c)) \
  X(cuMemAddressReserve, (CUdeviceptr* a, size_t b, size_t c, CUdeviceptr d, unsigned long long e), (a, b, c, d, e)) \
  X(cuMemAddressFree, (CUdeviceptr a, size_t b), (a, b)) \
  X(cuMemCreate, (CUmemGenericAllocationHandle* a, size_t b, const CUmemAllocationProp* c, unsigned long long d), (a, b, c, d)) \
  X(cuMemRelease, (CUmemGenericAllocationHandle a), (a)) \
  X(cuMemMap, (CUdeviceptr a, size_t b, size_t c, CUmemGenericAllocationHandle d, unsigned long long e), (a, b, c, d, e)) \
  X(cuMemUnmap, (CUdeviceptr a, size_t b), (a, b)) \
  X(cuMemSetAccess, (CUdeviceptr a, size_t b, const CUmemAccessDesc* c, size_t d), (a, b, c, d))

#define DEFINE(name, parameters, arguments) \
  static __typeof__(&name) real_##name;     \
  CUresult name parameters { return real_##name ? real_##name arguments : CUDA_ERROR_NOT_SUPPORTED; }
FORWARDED(DEFINE)
OPTIONAL(DEFINE)

static __typeof__(&cuInit) real_cuInit;
static __typeof__(&cuLaunchKernel) real_cuLaunchKernel;

const char* gox_load(void) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
#define RESOLVE(name, ...) \
  if (!(real_##name = (__typeof__(&name))dlsym(library, SYMBOL(name)))) return dlerror();
  FORWARDED(RESOLVE)
  RESOLVE(cuInit)
  RESOLVE(cuLaunchKernel)
#define TRY(name, ...) real_##name = (__typeof__(&name))dlsym(library, SYMBOL(name));
  OPTIONAL(TRY)
  return NULL;
}

// Package cu calls this as the program starts, and exits if it fails.
CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }

CUresult gox_init(void) { return real_cuInit(0); }

CUresult gox_launch(CUcontext context, CUstream stream, CUfunction function, unsigned blocks, unsigned threads,
                    char* args, size_t size) {
  CUresult result = cuCtxSetCurrent(context);
  if (result != CUDA_SUCCESS) return result;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, args, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  return real_cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, NULL, extra);
}
