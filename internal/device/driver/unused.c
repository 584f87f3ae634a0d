//go:build cuda

// The rest of what gorgonia.org/cu wraps. The linker wants these; gox calls none.

#include "native.h"

__attribute__((used)) static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

#define QUOTE(text) #text
#define SYMBOL(name) QUOTE(name)
#define U(name) \
  CUresult unused_##name(void) __asm__(SYMBOL(name)) __attribute__((alias("unsupported"), visibility("hidden")));

U(cuArray3DCreate) U(cuArray3DGetDescriptor) U(cuArrayCreate) U(cuArrayDestroy) U(cuArrayGetDescriptor) U(cuCtxCreate)
U(cuCtxDestroy) U(cuCtxDisablePeerAccess) U(cuCtxGetApiVersion) U(cuCtxGetCacheConfig) U(cuCtxGetCurrent)
U(cuCtxGetDevice) U(cuCtxGetFlags) U(cuCtxGetLimit) U(cuCtxGetSharedMemConfig) U(cuCtxGetStreamPriorityRange)
U(cuCtxPopCurrent) U(cuCtxPushCurrent) U(cuCtxResetPersistingL2Cache) U(cuCtxSetCacheConfig) U(cuCtxSetLimit)
U(cuCtxSetSharedMemConfig) U(cuCtxSynchronize) U(cuDeviceGetP2PAttribute) U(cuDeviceGetUuid)
U(cuDevicePrimaryCtxGetState) U(cuDevicePrimaryCtxReset) U(cuDevicePrimaryCtxSetFlags)
U(cuFuncGetAttribute) U(cuFuncSetCacheConfig) U(cuFuncSetSharedMemConfig)
U(cuGraphAddDependencies) U(cuGraphAddEmptyNode) U(cuGraphAddHostNode)
U(cuGraphAddMemcpyNode) U(cuGraphAddMemsetNode) U(cuGraphClone)
U(cuGraphDestroyNode) U(cuGraphGetEdges) U(cuLaunchKernel) U(cuLinkAddData)
U(cuLinkAddFile) U(cuLinkComplete) U(cuLinkCreate) U(cuLinkDestroy) U(cuMemAdvise) U(cuMemAllocManaged)
U(cuMemAllocPitch) U(cuMemGetAddressRange) U(cuMemPrefetchAsync) U(cuMemcpy) U(cuMemcpy2D)
U(cuMemcpy2DAsync) U(cuMemcpy2DUnaligned) U(cuMemcpy3D) U(cuMemcpy3DAsync) U(cuMemcpy3DPeer) U(cuMemcpy3DPeerAsync)
U(cuMemcpyAsync) U(cuMemcpyAtoA) U(cuMemcpyAtoD) U(cuMemcpyAtoH) U(cuMemcpyAtoHAsync) U(cuMemcpyDtoA) U(cuMemcpyDtoD)
U(cuMemcpyDtoH) U(cuMemcpyHtoA) U(cuMemcpyHtoAAsync) U(cuMemcpyHtoD) U(cuMemcpyPeer) U(cuMemsetD16)
U(cuMemsetD16Async) U(cuMemsetD2D16) U(cuMemsetD2D16Async) U(cuMemsetD2D32) U(cuMemsetD2D32Async) U(cuMemsetD2D8)
U(cuMemsetD2D8Async) U(cuMemsetD32) U(cuMemsetD32Async) U(cuMemsetD8) U(cuModuleGetGlobal) U(cuModuleGetSurfRef)
U(cuModuleGetTexRef) U(cuModuleLoad) U(cuModuleLoadDataEx) U(cuModuleLoadFatBinary) U(cuModuleUnload)
U(cuOccupancyMaxActiveBlocksPerMultiprocessor) U(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
U(cuOccupancyMaxPotentialBlockSize) U(cuPointerGetAttribute) U(cuPointerSetAttribute) U(cuStreamAttachMemAsync)
U(cuStreamCreateWithPriority) U(cuStreamDestroy) U(cuStreamGetFlags) U(cuStreamGetPriority)
U(cuStreamWaitValue32) U(cuStreamWriteValue32) U(cuSurfRefGetArray) U(cuSurfRefSetArray) U(cuTexRefGetAddress)
U(cuTexRefGetAddressMode) U(cuTexRefGetArray) U(cuTexRefGetBorderColor) U(cuTexRefGetFilterMode) U(cuTexRefGetFlags)
U(cuTexRefGetFormat) U(cuTexRefGetMaxAnisotropy) U(cuTexRefSetAddress) U(cuTexRefSetAddress2D)
U(cuTexRefSetAddressMode) U(cuTexRefSetArray) U(cuTexRefSetBorderColor) U(cuTexRefSetFilterMode) U(cuTexRefSetFlags)
U(cuTexRefSetFormat) U(cuTexRefSetMaxAnisotropy) U(cuTexRefSetMipmapFilterMode) U(cuTexRefSetMipmapLevelBias)
U(cuTexRefSetMipmapLevelClamp)
