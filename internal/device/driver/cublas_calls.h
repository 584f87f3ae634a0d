// The part of cuBLAS that gox calls, so that building needs none of its headers.
// The double of cuBLAS holds these to the real ones.
#pragma once

#ifndef CUBLAS_API_H_
typedef struct cublasContext* cublasHandle_t;
typedef int cublasStatus_t;
typedef int cublasOperation_t;
typedef int cublasMath_t;
typedef int libraryPropertyType;
#endif

enum { GOX_OP_N = 0, GOX_OP_T = 1, GOX_DEFAULT_MATH = 0, GOX_MAJOR_VERSION = 0 };

#define GOX_GEMM(T)                                                                                               \
  (cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const T*, const T*, int, const T*, int, \
   const T*, T*, int)
#define GOX_BATCHED_GEMM(T)                                                                                  \
  (cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const T*, const T*, int, long long, \
   const T*, int, long long, const T*, T*, int, long long, int)

#define GOX_CUBLAS_CALLS(X)                                \
  X(cublasGetProperty, (libraryPropertyType, int*))        \
  X(cublasCreate_v2, (cublasHandle_t*))                    \
  X(cublasDestroy_v2, (cublasHandle_t))                    \
  X(cublasSetStream_v2, (cublasHandle_t, CUstream))        \
  X(cublasSetMathMode, (cublasHandle_t, cublasMath_t))     \
  X(cublasSetWorkspace_v2, (cublasHandle_t, void*, size_t)) \
  X(cublasSgemm_v2, GOX_GEMM(float))                       \
  X(cublasDgemm_v2, GOX_GEMM(double))                      \
  X(cublasSgemmStridedBatched, GOX_BATCHED_GEMM(float))    \
  X(cublasDgemmStridedBatched, GOX_BATCHED_GEMM(double))
