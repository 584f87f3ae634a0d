// The calls of cuBLASLt that gox makes, with the checks that its header and manual list.
// Its heuristic takes every liberty that it is left: the most alignment, TF32, and parts
// of a sum in the output's type. It declines a bias that is not aligned to 16 bytes.

#include <stddef.h>

#include "library.h"

#include "../cublas_calls.h"

GOX_CUBLAS_CALLS(SAME_CALL)
GOX_CUBLAS_CONSTANTS(SAME_CONSTANT)
static_assert(sizeof(gox_algorithm) == sizeof(cublasLtMatmulAlgo_t) && sizeof(gox_suggestion) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(gox_suggestion, algo) == offsetof(cublasLtMatmulHeuristicResult_t, algo));
static_assert(offsetof(gox_suggestion, state) == offsetof(cublasLtMatmulHeuristicResult_t, state));

struct cublasLtContext {
  CUcontext context;
};

#define ENTER_BLAS()                                                    \
  std::lock_guard guard(the_lock);                                      \
  if (int failure = injected(__func__)) return cublasStatus_t(failure); \
  if (!current || current->sticky) return CUBLAS_STATUS_EXECUTION_FAILED

namespace blas {

cublasStatus_t invalid(const char* why) { return misuse("cuBLASLt", why), CUBLAS_STATUS_INVALID_VALUE; }

struct Product {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t op_a = CUBLAS_OP_N, op_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

// A Layout is a batch of column-major matrices, as stored.
struct Layout {
  cudaDataType type;
  long rows, columns, lead;
  int32_t batch = 1;
  int64_t stride = 0;

  size_t span() const { return (batch - 1) * stride + (columns - 1) * lead + rows; }
};

struct Preference {
  uint64_t work_bytes = 0, implementations = -1;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK, alignments[4] = {256, 256, 256, 256};
};

struct Algorithm {
  uint64_t work_bytes;
  uint32_t alignments[5];  // the last is the bias's
  bool chosen, tf32;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  return bytes == sizeof field ? (memcpy(&field, value, bytes), CUBLAS_STATUS_SUCCESS) : invalid("an attribute has the wrong size");
}

cublasStatus_t check(cublasLtHandle_t handle, const Product& p, const Layout& a, const Layout& b, const Layout& c) {
  if (handle->context != current) return invalid("the handle belongs to another context");
  bool flip_a = p.op_a == CUBLAS_OP_T, flip_b = p.op_b == CUBLAS_OP_T, doubles = a.type == CUDA_R_64F;
  if ((flip_a ? a.columns : a.rows) != c.rows || (flip_b ? b.rows : b.columns) != c.columns || (flip_a ? a.rows : a.columns) != (flip_b ? b.columns : b.rows))
    return invalid("the shapes do not match");
  if (a.batch != c.batch || b.batch != c.batch || c.batch < 1) return invalid("the batches do not match");
  if (c.batch > 1 && c.stride == 0) return invalid("the results overlap");
  if (a.type != b.type || (c.type != a.type && (size_of(a.type) != 2 || c.type != CUDA_R_32F))) return invalid("the manual has no such mixture of types");
  if (p.scale != (doubles ? CUDA_R_64F : CUDA_R_32F)) return invalid("the scale has the wrong type");
  if (p.compute != (doubles ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) && (p.compute != CUBLAS_COMPUTE_32F_FAST_TF32 || a.type != CUDA_R_32F))
    return invalid("the sums have the wrong type");
  if (p.epilogue != (p.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT)) return invalid("only a bias is modelled as an epilogue");
  return a.type == CUDA_R_16BF && setting("GOX_DOUBLE_MAJOR", 9) < 8 ? CUBLAS_STATUS_ARCH_MISMATCH : CUBLAS_STATUS_SUCCESS;
}

void multiply(const Product& p, const Layout& a, const Layout& b, const Layout& c, Numbers as, Numbers bs, Numbers bias, Numbers cs, double alpha, double beta) {
  bool flip_a = p.op_a == CUBLAS_OP_T, flip_b = p.op_b == CUBLAS_OP_T;
  long m = c.rows, k = flip_a ? a.rows : a.columns;
  std::vector<double> left(m * k), sums(m);
  for (long item = 0; item < c.batch; item++) {
    for (long q = 0; q < k; q++)
      for (long i = 0; i < m; i++) left[q * m + i] = as[item * a.stride + (flip_a ? i * a.lead + q : q * a.lead + i)];
    for (long j = 0; j < c.columns; j++) {
      std::fill(sums.begin(), sums.end(), 0);
      for (long q = 0; q < k; q++) {
        double factor = bs[item * b.stride + (flip_b ? q * b.lead + j : j * b.lead + q)];
        for (long i = 0; i < m; i++) sums[i] += left[q * m + i] * factor;
      }
      for (long i = 0, at = item * c.stride + j * c.lead; i < m; i++, at++)
        cs.set(at, alpha * sums[i] + (beta == 0 ? 0 : beta * cs[at]) + (p.bias ? bias[i] : 0));
    }
  }
}

}  // namespace blas

size_t cublasLtGetVersion() { return library_release("GOX_DOUBLE_CUBLAS") * 10000 + 100; }
size_t cublasLtGetCudartVersion() { return library_release("GOX_DOUBLE_CUBLAS") * 1000; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  ENTER_BLAS();
  if (forbid_beside_capture(__func__) || !charge(current, 8 << 20)) return CUBLAS_STATUS_NOT_INITIALIZED;  // which does not name the cause
  *handle = new cublasLtContext{current};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute, cudaDataType scale) {
  ENTER_BLAS();
  *product = (cublasLtMatmulDesc_t) new blas::Product{compute, scale};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, const void* value, size_t bytes) {
  ENTER_BLAS();
  auto& p = *(blas::Product*)product;
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return blas::assign(p.op_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return blas::assign(p.op_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return blas::assign(p.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return blas::assign(p.bias, value, bytes);
    default: return blas::invalid("that attribute of a product is not modelled");
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows, uint64_t columns, int64_t lead) {
  ENTER_BLAS();
  if (rows < 1 || columns < 1 || rows > INT32_MAX || columns > INT32_MAX) return blas::invalid("a matrix is empty or too large");
  if (lead < int64_t(rows)) return blas::invalid("a leading dimension is too small");
  *layout = (cublasLtMatrixLayout_t) new blas::Layout{type, long(rows), long(columns), lead};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, const void* value, size_t bytes) {
  ENTER_BLAS();
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return blas::assign(((blas::Layout*)layout)->batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return blas::assign(((blas::Layout*)layout)->stride, value, bytes);
    default: return blas::invalid("that attribute of a matrix is not modelled");
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  ENTER_BLAS();
  *preference = (cublasLtMatmulPreference_t) new blas::Preference;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  ENTER_BLAS();
  auto& p = *(blas::Preference*)preference;
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return blas::assign(p.work_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_IMPL_MASK: return blas::assign(p.implementations, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return blas::assign(p.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES ... CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return blas::assign(p.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
    default: return blas::invalid("that preference is not modelled");
  }
}

#define DESTROY(name, Handle, T)      \
  cublasStatus_t name(Handle handle) { \
    std::lock_guard guard(the_lock);  \
    injected(__func__);               \
    delete (T*)handle;                \
    return CUBLAS_STATUS_SUCCESS;     \
  }
DESTROY(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t, blas::Product)
DESTROY(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t, blas::Layout)
DESTROY(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t, blas::Preference)

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  using namespace blas;
  ENTER_BLAS();
  const Product& p = *(Product*)product;
  const Preference& wishes = *(Preference*)preference;
  const Layout &in = *(Layout*)a, &out = *(Layout*)d;
  if (room < 1 || c != d) return invalid("there is no room for a result, or C is not D");
  if (cublasStatus_t status = check(handle, p, in, *(Layout*)b, out)) return status;
  if (size_of(out.type) == 2 && wishes.reductions & (CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE))
    return invalid("the parts of a sum may be rounded to halves");
  if ((*count = (uintptr_t)p.bias % 16 == 0) == 0) return CUBLAS_STATUS_SUCCESS;
  Algorithm chosen{wishes.work_bytes, {}, true};
  std::copy_n(wishes.alignments, 4, chosen.alignments);
  chosen.alignments[4] = p.bias ? std::min<uintptr_t>(256, (uintptr_t)p.bias & -(uintptr_t)p.bias) : 1;
  bool allowed = p.compute == CUBLAS_COMPUTE_32F_FAST_TF32 || setting("NVIDIA_TF32_OVERRIDE", 0);
  chosen.tf32 = in.type == CUDA_R_32F && allowed && wishes.implementations & CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32;
  results[0] = {{}, chosen.work_bytes, CUBLAS_STATUS_SUCCESS};
  memcpy(&results[0].algo, &chosen, sizeof chosen);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void* alpha_at, const void* a_at, cublasLtMatrixLayout_t a_layout,
                              const void* b_at, cublasLtMatrixLayout_t b_layout, const void* beta_at, const void* c_at, cublasLtMatrixLayout_t c_layout,
                              void* d_at, cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* work, size_t work_bytes,
                              cudaStream_t stream) {
  using namespace blas;
  ENTER_BLAS();
  const Product p = *(Product*)product;
  const Layout a = *(Layout*)a_layout, b = *(Layout*)b_layout, c = *(Layout*)c_layout;
  if (c_at != d_at || c_layout != d_layout) return invalid("only a product in place is modelled");
  if (!algorithm || !((Algorithm*)algorithm)->chosen) return invalid("the algorithm is not the heuristic's");
  const Algorithm how = *(Algorithm*)algorithm;
  if (cublasStatus_t status = check(handle, p, a, b, c)) return status;
  if ((uintptr_t)work % 256 || work_bytes < how.work_bytes || work_bytes < 16 << 10) return invalid("the workspace is too small, or not aligned to 256 bytes");
  auto bits = [](const void* at, const Layout& l) { return (uintptr_t)at | l.stride * size_of(l.type); };
  const uintptr_t addresses[] = {bits(a_at, a), bits(b_at, b), bits(c_at, c), bits(c_at, c), (uintptr_t)p.bias};
  for (int i = 0; i < 5; i++)
    if (addresses[i] % how.alignments[i]) return invalid("an operand is less aligned than the heuristic was told");
  auto scalar = [&](const void* at) { return p.scale == CUDA_R_64F ? *(double*)at : *(float*)at; };
  CUresult queued = enqueue(stream, [=, alpha = scalar(alpha_at) * (is_wrong(__func__) ? 1.002 : 1), beta = scalar(beta_at), context = current] {
    Numbers as(context, a_at, a.span(), a.type, how.tf32), bs(context, b_at, b.span(), b.type, how.tf32), cs(context, c_at, c.span(), c.type);
    Numbers bias = p.bias ? Numbers(context, p.bias, c.rows, c.type) : cs;
    if (!as.bytes || !bs.bytes || !cs.bytes || !bias.bytes || !spoil(context, work, work_bytes))
      return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "cuBLASLt: an operand is out of bounds");
    multiply(p, a, b, c, as, bs, bias, cs, alpha, beta);
    return CUDA_SUCCESS;
  });
  return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
