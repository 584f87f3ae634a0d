//go:build cuda

#include <dlfcn.h>

#include "native.h"

#include "cublas_calls.h"

#define DECLARE(name, parameters) static cublasStatus_t(*name) parameters;
GOX_CUBLAS_CALLS(DECLARE)

const char* gox_load_blas(const char* name, int* release) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
#define RESOLVE(name, parameters) \
  if (!(name = (__typeof__(name))dlsym(library, #name))) return dlerror();
  GOX_CUBLAS_CALLS(RESOLVE)
  return cublasGetProperty(GOX_MAJOR_VERSION, release) == 0 ? NULL : "cuBLAS does not give its version";
}

uintptr_t gox_start_blas(CUcontext context, CUstream stream) {
  cublasHandle_t handle;
  if (cuCtxSetCurrent(context) != CUDA_SUCCESS || cublasCreate_v2(&handle) != 0) return 0;
  // The default math mode keeps every bit of a float32: TF32 has to be asked for.
  if (cublasSetStream_v2(handle, stream) != 0 || cublasSetMathMode(handle, GOX_DEFAULT_MATH) != 0) {
    cublasDestroy_v2(handle);
    return 0;
  }
  return (uintptr_t)handle;
}

#define MULTIPLY(T, single, batched)                                                                            \
  const T alpha = 1, beta = 0;                                                                                  \
  const T *a = (const T*)p.a, *b = (const T*)p.b;                                                               \
  if (p.batch == 1)                                                                                             \
    return single(handle, op_a, op_b, p.m, p.n, p.k, &alpha, a, p.lead_a, b, p.lead_b, &beta, (T*)p.c, p.lead_c); \
  return batched(handle, op_a, op_b, p.m, p.n, p.k, &alpha, a, p.lead_a, p.stride_a, b, p.lead_b, p.stride_b,    \
                 &beta, (T*)p.c, p.lead_c, p.stride_c, p.batch)

int gox_gemm(CUcontext context, CUstream stream, uintptr_t address, gox_product p) {
  enum { NOT_INITIALIZED = 1 };
  if (cuCtxSetCurrent(context) != CUDA_SUCCESS) return NOT_INITIALIZED;
  cublasHandle_t handle = (cublasHandle_t)address;
  cublasStatus_t status = cublasSetStream_v2(handle, stream);
  if (status == 0) status = cublasSetWorkspace_v2(handle, (void*)p.work, p.work_bytes);
  if (status != 0) return status;
  cublasOperation_t op_a = p.transpose_a ? GOX_OP_T : GOX_OP_N, op_b = p.transpose_b ? GOX_OP_T : GOX_OP_N;
  if (p.is_double) {
    MULTIPLY(double, cublasDgemm_v2, cublasDgemmStridedBatched);
  }
  MULTIPLY(float, cublasSgemm_v2, cublasSgemmStridedBatched);
}
