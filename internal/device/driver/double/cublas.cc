// The calls of cuBLAS that gox makes, with the checks that its manual lists. It also
// refuses what gox must never do: use TF32, or leave cuBLAS to its own workspace.

#include <string.h>

#include <type_traits>
#include <vector>

#include "double.h"

// The headers of the 16-bit types would need another package, and are slow.
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
struct __half;
struct __nv_bfloat16;
#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#include "../cublas_calls.h"

#define SAME(name, parameters) static_assert(std::is_same_v<decltype(name), cublasStatus_t parameters>);
GOX_CUBLAS_CALLS(SAME)
static_assert(int(GOX_OP_N) == CUBLAS_OP_N && int(GOX_OP_T) == CUBLAS_OP_T && int(GOX_DEFAULT_MATH) == CUBLAS_DEFAULT_MATH);
static_assert(int(GOX_MAJOR_VERSION) == MAJOR_VERSION);
static_assert(CUBLAS_STATUS_NOT_INITIALIZED == 1 && CUBLAS_STATUS_INVALID_VALUE == 7);

struct cublasContext {
  CUcontext context;
  CUstream stream;
  CUdeviceptr workspace;
  size_t workspace_bytes;
};

#define ENTER_BLAS()                                                    \
  std::lock_guard guard(the_lock);                                      \
  if (int failure = injected(__func__)) return cublasStatus_t(failure); \
  if (!current || current->sticky) return CUBLAS_STATUS_EXECUTION_FAILED

namespace {

constexpr size_t handle_bytes = 8 << 20;

cublasStatus_t invalid(const char* why) {
  refuse(CUDA_ERROR_INVALID_VALUE, "cuBLAS: %s", why);
  return CUBLAS_STATUS_INVALID_VALUE;
}

// An Operand is a batch of column-major matrices, as stored.
template <class T>
struct Operand {
  const T* address;
  long rows, columns, lead, stride;

  T* find(CUcontext context, int batch) const {
    return (T*)locate(context, (CUdeviceptr)address, ((batch - 1) * stride + (columns - 1) * lead + rows) * sizeof(T));
  }
};

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, T alpha,
                    const T* a_address, int lead_a, long stride_a, const T* b_address, int lead_b, long stride_b, T beta,
                    T* c_address, int lead_c, long stride_c, int batch) {
  bool flip_a = op_a != CUBLAS_OP_N, flip_b = op_b != CUBLAS_OP_N;
  Operand<T> a{a_address, flip_a ? k : m, flip_a ? m : k, lead_a, stride_a};
  Operand<T> b{b_address, flip_b ? n : k, flip_b ? k : n, lead_b, stride_b};
  Operand<T> c{c_address, m, n, lead_c, stride_c};
  if (handle->context != current) return invalid("the handle belongs to another context");
  if (m < 1 || n < 1 || k < 1 || batch < 1) return invalid("an empty product is not modelled");
  if (a.lead < a.rows || b.lead < b.rows || c.lead < c.rows) return invalid("a leading dimension is too small");
  if (batch > 1 && stride_c == 0) return invalid("the results overlap");
  if (handle->workspace_bytes < 16 << 10) return invalid("no workspace was given");

  CUresult queued = enqueue(handle->stream, [=, h = *handle] {
    T *as = a.find(h.context, batch), *bs = b.find(h.context, batch), *cs = c.find(h.context, batch);
    char* workspace = locate(h.context, h.workspace, h.workspace_bytes);
    if (!as || !bs || !cs || !workspace) return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "cuBLAS: an operand is out of bounds");
    memset(workspace, 0xff, h.workspace_bytes);
    std::vector<T> left(size_t(m) * k), sums(m);
    for (int item = 0; item < batch; item++, as += a.stride, bs += b.stride, cs += c.stride) {
      for (long p = 0; p < k; p++)
        for (long i = 0; i < m; i++) left[p * m + i] = flip_a ? as[i * a.lead + p] : as[p * a.lead + i];
      for (long j = 0; j < n; j++) {
        std::fill(sums.begin(), sums.end(), 0);
        for (long p = 0; p < k; p++) {
          T factor = flip_b ? bs[p * b.lead + j] : bs[j * b.lead + p];
          for (long i = 0; i < m; i++) sums[i] += left[p * m + i] * factor;
        }
        T* column = cs + j * c.lead;
        for (long i = 0; i < m; i++) column[i] = alpha * sums[i] + (beta == 0 ? 0 : beta * column[i]);
      }
    }
    return CUDA_SUCCESS;
  });
  return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  if (type != MAJOR_VERSION) return invalid("only the major version is modelled");
  *value = setting("GOX_DOUBLE_CUBLAS", setting("GOX_DOUBLE_VERSION", CUDA_VERSION) / 1000);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  ENTER_BLAS();
  if (!charge(current, handle_bytes)) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = new cublasContext{current};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  ENTER_BLAS();
  handle->context->used -= handle_bytes;
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  ENTER_BLAS();
  handle->stream = stream, handle->workspace = handle->workspace_bytes = 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  ENTER_BLAS();
  return mode == CUBLAS_DEFAULT_MATH ? CUBLAS_STATUS_SUCCESS : invalid("only the default math mode is modelled");
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  ENTER_BLAS();
  if ((uintptr_t)workspace % 256) return invalid("the workspace is not aligned to 256 bytes");
  handle->workspace = (CUdeviceptr)workspace, handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

#define GEMMS(T, single, batched)                                                                                      \
  cublasStatus_t single(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,    \
                        const T* alpha, const T* a, int lead_a, const T* b, int lead_b, const T* beta, T* c,           \
                        int lead_c) {                                                                                  \
    ENTER_BLAS();                                                                                                      \
    return gemm(handle, op_a, op_b, m, n, k, *alpha, a, lead_a, 0, b, lead_b, 0, *beta, c, lead_c, 0, 1);              \
  }                                                                                                                    \
  cublasStatus_t batched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,   \
                         const T* alpha, const T* a, int lead_a, long long stride_a, const T* b, int lead_b,           \
                         long long stride_b, const T* beta, T* c, int lead_c, long long stride_c, int batch) {         \
    ENTER_BLAS();                                                                                                      \
    return gemm(handle, op_a, op_b, m, n, k, *alpha, a, lead_a, stride_a, b, lead_b, stride_b, *beta, c, lead_c,       \
                stride_c, batch);                                                                                      \
  }
GEMMS(float, cublasSgemm_v2, cublasSgemmStridedBatched)
GEMMS(double, cublasDgemm_v2, cublasDgemmStridedBatched)
