//go:build cuda

#include <dlfcn.h>
#include <stdlib.h>

#include "native.h"

#include "cublas_calls.h"

GOX_CUBLAS_CALLS(GOX_DECLARE)

static void* resolve(void* library, gox_library* found) {
  GOX_CUBLAS_CALLS(GOX_RESOLVE)
  found->version = cublasLtGetVersion(), found->cuda = cublasLtGetCudartVersion();
  return cublasLtMatmul;
}

static int outcome_of(cublasStatus_t status) {
  switch (status) {
    case 0: return GOX_DONE;
    case CUBLAS_STATUS_ALLOC_FAILED: return GOX_STARVED;
    case CUBLAS_STATUS_INVALID_VALUE:
    case CUBLAS_STATUS_ARCH_MISMATCH:
    case CUBLAS_STATUS_NOT_SUPPORTED: return GOX_DECLINED;
  }
  return gox_unexplained();
}

static gox_made start(void) {
  cublasLtHandle_t handle;
  cublasStatus_t status = cublasLtCreate(&handle);
  return (gox_made){status ? 0 : (uintptr_t)handle, outcome_of(status)};
}

typedef struct {
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t matrices[3];
  cublasLtMatmulAlgo_t algorithm;
  bool doubles, adds;
} plan;

static void forget(void* address) {
  plan* p = address;
  if (p->product) cublasLtMatmulDescDestroy(p->product);
  for (int i = 0; i < 3; i++)
    if (p->matrices[i]) cublasLtMatrixLayoutDestroy(p->matrices[i]);
  free(p);
}

#define SET(Kind, descriptor, attribute, type, value) GOX_TRY(cublasLt##Kind##SetAttribute(descriptor, attribute, &(type){value}, sizeof(type)))

static cublasStatus_t describe(plan* p, const gox_gemm* g, const gox_terms* t) {
  static const cudaDataType types[] = {[GOX_F32] = CUDA_R_32F, [GOX_F64] = CUDA_R_64F, [GOX_F16] = CUDA_R_16F, [GOX_BF16] = CUDA_R_16BF};
  cublasComputeType_t compute = p->doubles ? CUBLAS_COMPUTE_64F : g->in == GOX_F32 && t->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  GOX_TRY(cublasLtMatmulDescCreate(&p->product, compute, p->doubles ? CUDA_R_64F : CUDA_R_32F));
  SET(MatmulDesc, p->product, CUBLASLT_MATMUL_DESC_TRANSA, int32_t, g->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  SET(MatmulDesc, p->product, CUBLASLT_MATMUL_DESC_TRANSB, int32_t, g->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (t->alignments[3]) {
    SET(MatmulDesc, p->product, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic reads the bias's alignment from its address.
    SET(MatmulDesc, p->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t, 256 + t->alignments[3]);
  }
  const int sides[3][2] = {{g->m, g->k}, {g->k, g->n}, {g->m, g->n}}, turned[3] = {g->transpose_a, g->transpose_b};
  for (int i = 0; i < 3; i++) {
    GOX_TRY(cublasLtMatrixLayoutCreate(&p->matrices[i], types[i < 2 ? g->in : g->out], sides[i][turned[i]], sides[i][!turned[i]], g->leads[i]));
    if (g->batch == 1) continue;
    SET(MatrixLayout, p->matrices[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, g->batch);
    SET(MatrixLayout, p->matrices[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, g->strides[i]);
  }
  return 0;
}

// alignment returns what every matrix of an operand has.
static uint32_t alignment(const gox_gemm* g, const gox_terms* t, int operand) {
  int element = operand < 2 ? g->in : g->out;
  uint64_t bits = t->alignments[operand] | (g->batch > 1) * g->strides[operand] * (element == GOX_F64 ? 8 : element == GOX_F32 ? 4 : 2);
  return bits & -bits;
}

static cublasStatus_t choose(cublasLtHandle_t handle, plan* p, cublasLtMatmulPreference_t wishes, const gox_gemm* g, const gox_terms* t) {
  SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, t->work_bytes);
  // The other ways to split a sum keep its parts in the output's type.
  SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignment(g, t, 0));
  SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignment(g, t, 1));
  SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment(g, t, 2));
  SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment(g, t, 2));
  if (g->in == GOX_F32 && !t->tf32) {  // whatever NVIDIA's own variables allow
    uint64_t narrow = CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32 | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF;
    SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_IMPL_MASK, uint64_t, ~narrow);
  }
  cublasLtMatmulHeuristicResult_t best = {0};
  int count = 0;
  GOX_TRY(cublasLtMatmulAlgoGetHeuristic(handle, p->product, p->matrices[0], p->matrices[1], p->matrices[2], p->matrices[2], wishes, 1, &best, &count));
  p->algorithm = best.algo;
  return count ? best.state : CUBLAS_STATUS_NOT_SUPPORTED;
}

gox_made gox_plan_gemm(CUcontext context, uintptr_t handle, gox_gemm g, gox_terms t) {
  plan* p = cuCtxSetCurrent(context) == CUDA_SUCCESS ? calloc(1, sizeof *p) : NULL;
  if (!p) return (gox_made){0, GOX_FAILED};
  p->doubles = g.in == GOX_F64, p->adds = t.adds;
  cublasLtMatmulPreference_t wishes;
  cublasStatus_t status = describe(p, &g, &t);
  if (!status && !(status = cublasLtMatmulPreferenceCreate(&wishes))) {
    status = choose((cublasLtHandle_t)handle, p, wishes, &g, &t);
    cublasLtMatmulPreferenceDestroy(wishes);
  }
  if (status) forget(p), p = NULL;
  return (gox_made){(uintptr_t)p, outcome_of(status)};
}

static cublasStatus_t multiply(cublasLtHandle_t handle, CUstream stream, plan* p, const gox_call* call) {
  static const float floats[] = {0, 1};
  static const double doubles[] = {0, 1};
  const void* alpha = p->doubles ? (const void*)&doubles[1] : &floats[1];
  const void* beta = p->doubles ? (const void*)&doubles[p->adds] : &floats[p->adds];
  if (call->operands[3]) SET(MatmulDesc, p->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t, call->operands[3]);
  void *a = (void*)call->operands[0], *b = (void*)call->operands[1], *c = (void*)call->operands[2];
  return cublasLtMatmul(handle, p->product, alpha, a, p->matrices[0], b, p->matrices[1], beta, c, p->matrices[2], c, p->matrices[2],
                        &p->algorithm, (void*)call->work, call->work_bytes, stream);
}

static int run(void* handle, CUstream stream, void* plan, const gox_call* call) { return outcome_of(multiply(handle, stream, plan, call)); }

const gox_family gox_blas = {resolve, start, run, forget};
