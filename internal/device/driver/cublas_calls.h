// The part of cuBLASLt that gox uses, so that building needs none of its headers.
// The double holds these to the real ones.
#pragma once

#define GOX_CUBLAS_CONSTANTS(X)                      \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                   \
  X(CUBLAS_STATUS_INVALID_VALUE, 7)                  \
  X(CUBLAS_STATUS_ARCH_MISMATCH, 8)                  \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                 \
  X(CUBLAS_OP_N, 0)                                  \
  X(CUBLAS_OP_T, 1)                                  \
  X(CUDA_R_32F, 0)                                   \
  X(CUDA_R_64F, 1)                                   \
  X(CUDA_R_16F, 2)                                   \
  X(CUDA_R_16BF, 14)                                 \
  X(CUBLAS_COMPUTE_32F, 68)                          \
  X(CUBLAS_COMPUTE_64F, 70)                          \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                  \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                  \
  X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                \
  X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)            \
  X(CUBLASLT_EPILOGUE_BIAS, 4)                       \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)           \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)  \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)     \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)   \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)   \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)   \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)   \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)   \
  X(CUBLASLT_MATMUL_PREF_IMPL_MASK, 12)              \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)       \
  X(CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F, 65536)  \
  X(CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF, 131072) \
  X(CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32, 262144)

#ifndef CUBLAS_API_H_
#define GOX_CONSTANT(name, value) name = value,
enum { GOX_CUBLAS_CONSTANTS(GOX_CONSTANT) };

typedef void *cublasLtHandle_t, *cublasLtMatmulDesc_t, *cublasLtMatrixLayout_t, *cublasLtMatmulPreference_t;
typedef int cublasStatus_t, cublasComputeType_t, cudaDataType;
typedef int cublasLtMatmulDescAttributes_t, cublasLtMatrixLayoutAttribute_t, cublasLtMatmulPreferenceAttributes_t;
typedef struct gox_algorithm cublasLtMatmulAlgo_t;
typedef struct gox_suggestion cublasLtMatmulHeuristicResult_t;
#endif

struct gox_algorithm {
  uint64_t data[8];
};

struct gox_suggestion {
  struct gox_algorithm algo;
  size_t workspaceSize;
  int state;
  float wavesCount;
  int reserved[4];
};

#define GOX_CUBLAS_CALLS(X)                                                                                                   \
  X(size_t, cublasLtGetVersion, (void))                                                                                       \
  X(size_t, cublasLtGetCudartVersion, (void))                                                                                 \
  X(cublasStatus_t, cublasLtCreate, (cublasLtHandle_t*))                                                                      \
  X(cublasStatus_t, cublasLtMatmulDescCreate, (cublasLtMatmulDesc_t*, cublasComputeType_t, cudaDataType))                     \
  X(cublasStatus_t, cublasLtMatmulDescSetAttribute, (cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, const void*, size_t)) \
  X(cublasStatus_t, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t))                                                        \
  X(cublasStatus_t, cublasLtMatrixLayoutCreate, (cublasLtMatrixLayout_t*, cudaDataType, uint64_t, uint64_t, int64_t))         \
  X(cublasStatus_t, cublasLtMatrixLayoutSetAttribute,                                                                         \
    (cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t, const void*, size_t))                                           \
  X(cublasStatus_t, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t))                                                    \
  X(cublasStatus_t, cublasLtMatmulPreferenceCreate, (cublasLtMatmulPreference_t*))                                            \
  X(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute,                                                                     \
    (cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t, const void*, size_t))                                  \
  X(cublasStatus_t, cublasLtMatmulPreferenceDestroy, (cublasLtMatmulPreference_t))                                            \
  X(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic,                                                                           \
    (cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,          \
     cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t*, int*))                        \
  X(cublasStatus_t, cublasLtMatmul,                                                                                           \
    (cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*, cublasLtMatrixLayout_t, const void*,                   \
     cublasLtMatrixLayout_t, const void*, const void*, cublasLtMatrixLayout_t, void*, cublasLtMatrixLayout_t,                 \
     const cublasLtMatmulAlgo_t*, void*, size_t, CUstream))
