// What the doubles of cuBLASLt and cuDNN share.
#pragma once

#include <math.h>
#include <string.h>

#include <algorithm>
#include <type_traits>
#include <vector>

#include "double.h"

// The headers of the 16-bit types would need another package, and are slow.
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
struct __half;
struct __nv_bfloat16;
#pragma GCC visibility push(default)
#include <cublasLt.h>
#include <cudnn_graph.h>
#pragma GCC visibility pop

#define SAME_CALL(result, name, parameters) static_assert(std::is_same_v<decltype(name), result parameters>);
#define SAME_CONSTANT(name, value) static_assert(name == value);

// misuse makes the context unusable, since gox takes a library's error for a refusal and goes on.
inline void misuse(const char* library, const char* why) {
  CUresult result = refuse(CUDA_ERROR_LAUNCH_FAILED, "%s: %s", library, why);
  if (current) current->sticky = result;
}

inline size_t library_release(const char* variable) { return setting(variable, setting("GOX_DOUBLE_VERSION", CUDA_VERSION) / 1000); }

inline size_t size_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

// rounded keeps so many significant bits, and none below the least. A tie goes to the even value.
inline double rounded(double v, int bits, int least) {
  if (!isfinite(v) || v == 0) return v;
  int unit = std::max(ilogb(v) + 1 - bits, least);
  return ldexp(nearbyint(ldexp(v, -unit)), unit);
}

// Numbers are a range of a device's memory. Sums of them are kept in float64, and pass through
// float32 on the way to a narrower type.
struct Numbers {
  char* bytes;
  cudaDataType type;
  bool tf32;  // they are read as tensor cores read a float32

  Numbers(CUcontext context, const void* address, size_t count, cudaDataType type, bool tf32 = false)
      : bytes(locate(context, (CUdeviceptr)address, count * size_of(type))), type(type), tf32(tf32) {}

  double operator[](long i) const {
    if (type == CUDA_R_64F) return ((double*)bytes)[i];
    if (type == CUDA_R_32F) return tf32 ? rounded(((float*)bytes)[i], 11, -136) : ((float*)bytes)[i];
    uint32_t half = ((uint16_t*)bytes)[i], exponent = half >> 10 & 31, fraction = half & 1023;
    if (type == CUDA_R_16BF) return __builtin_bit_cast(float, half << 16);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY) : exponent ? (1024 + fraction) * 0x1p-25 * (1u << exponent) : fraction * 0x1p-24;
    return half >> 15 ? -size : size;
  }

  void set(long i, double v) const {
    if (type == CUDA_R_64F) ((double*)bytes)[i] = v;
    else if (type == CUDA_R_32F) ((float*)bytes)[i] = v;
    else if (type == CUDA_R_16BF) ((uint16_t*)bytes)[i] = __builtin_bit_cast(uint32_t, float(rounded(float(v), 8, -133))) >> 16 | isnan(v) << 6;
    else {
      double size = fabs(rounded(float(v), 11, -24));
      int exponent = size >= 0x1p-14 && size <= 65504 ? ilogb(size) : -14;
      ((uint16_t*)bytes)[i] = signbit(v) << 15 | (isnan(v) ? 0x7e00 : size > 65504 ? 0x7c00 : ((exponent + 14) << 10) + int(ldexp(size, 10 - exponent)));
    }
  }
};

// spoil overwrites a workspace, and reports whether it is there.
inline bool spoil(CUcontext context, const void* address, size_t bytes) {
  char* found = locate(context, (CUdeviceptr)address, bytes);
  return found && memset(found, 0xff, bytes);
}
