// CUDA's built-in names, for compiling a .cu file with the host's compiler.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "threads.h"

#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(n) __attribute__((aligned(n)))
#define __constant__ const
// One block runs at a time. Nothing else lives in a module's .bss, so the driver
// can fill all of it with rubbish before each launch.
#define __shared__ static
// Another thread writes through such a pointer while this one waits at a barrier.
#define __restrict__

#define GOX_EXPORT extern "C" __attribute__((visibility("default")))
#define KERNEL(name, Args, max_threads) GOX_KERNEL(name, Args)
#define GOX_KERNEL(name, Args)                                                 \
  static inline void body_##name(const Args& a);                               \
  GOX_EXPORT void kernel_##name(const void* a) { body_##name(*(const Args*)a); } \
  GOX_EXPORT const size_t size_##name = sizeof(Args);                          \
  static inline void body_##name(const Args& a)

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
GOX_EXPORT void gox_spoil_shared() { memset(__bss_start, 0xff, _end - __bss_start); }

#define threadIdx (gox_position.thread)
#define blockIdx (gox_position.block)
#define blockDim (gox_position.block_size)
#define gridDim (gox_position.grid_size)
constexpr int warpSize = 32;

template <class To, class From>
inline To gox_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

// Barriers and exchanges.

inline void __syncthreads() { gox_sync_block(); }
inline void __syncwarp(unsigned mask = ~0u) { gox_exchange(mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}

template <class T>
inline T gox_shuffle(unsigned mask, T value, int lane) {
  static_assert(sizeof(T) <= 8);
  return gox_bits<T>(gox_exchange(mask, gox_bits<uint64_t>(value))[lane]);
}
template <class T>
inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return gox_shuffle(mask, value, (gox_position.lane & -width) + (lane & (width - 1)));
}
template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  int lane = gox_position.lane;
  return gox_shuffle(mask, value, (lane & (width - 1)) + (int)delta < width ? lane + delta : lane);
}
template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  int lane = gox_position.lane;
  return gox_shuffle(mask, value, (lane & (width - 1)) >= (int)delta ? lane - delta : lane);
}
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  int lane = gox_position.lane, other = lane ^ flip;
  return gox_shuffle(mask, value, other < (lane & -width) + width ? other : lane);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const uint64_t* votes = gox_exchange(mask, vote != 0);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; lane++) ballot |= unsigned(votes[lane] == 1) << lane;
  return ballot;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// Vectors. A GPU faults on one that is not aligned to its size.

#define GOX_VECTOR(name, T, ...)                                         \
  struct name {                                                          \
    T __VA_ARGS__;                                                       \
    name() = default;                                                    \
    template <class... Parts>                                            \
    name(T first, Parts... rest) {                                       \
      T parts[sizeof(name) / sizeof(T)] = {first, (T)rest...};           \
      memcpy((void*)this, parts, sizeof parts);                          \
    }                                                                    \
    name(const name& from) { *this = from; }                             \
    name& operator=(const name& from) {                                  \
      gox_check_alignment(this, &from, sizeof(name));                    \
      memcpy((void*)this, &from, sizeof(name));                          \
      return *this;                                                      \
    }                                                                    \
  }
inline void gox_check_alignment(const void* to, const void* from, size_t size) {
  uintptr_t a = (uintptr_t)to, b = (uintptr_t)from;
  asm("" : "+r"(a), "+r"(b));  // or the compiler takes the type's word for it
  if ((a | b) % size) gox_misaligned();
}
#define EXPECT_ALIGNED(p, size) gox_check_alignment(p, p, size)
#define GOX_PAIR(name, T)                                          \
  GOX_VECTOR(name, T, x, y) __attribute__((aligned(2 * sizeof(T)))); \
  inline name make_##name(T x, T y) { return name(x, y); }
#define GOX_QUAD(name, T)                                                \
  GOX_VECTOR(name, T, x, y, z, w) __attribute__((aligned(4 * sizeof(T)))); \
  inline name make_##name(T x, T y, T z, T w) { return name(x, y, z, w); }
GOX_PAIR(float2, float)
GOX_PAIR(double2, double)
GOX_PAIR(int2, int)
GOX_PAIR(uint2, unsigned)
GOX_PAIR(longlong2, long long)
GOX_PAIR(ulonglong2, unsigned long long)
GOX_QUAD(float4, float)
GOX_QUAD(int4, int)
GOX_QUAD(uint4, unsigned)
GOX_QUAD(uchar4, unsigned char)

template <class T>
inline T __ldg(const T* p) { return *p; }

// Atomics: threads take turns, so these need only be the right arithmetic.

template <class T, class V>
inline T atomicExch(T* p, V value) {
  T old = *p;
  *p = value;
  return old;
}
template <class T, class V>
inline T atomicAdd(T* p, V value) { return atomicExch(p, *p + T(value)); }
template <class T, class V>
inline T atomicOr(T* p, V value) { return atomicExch(p, *p | T(value)); }
template <class T, class V>
inline T atomicMin(T* p, V value) { return atomicExch(p, T(value) < *p ? T(value) : *p); }
template <class T, class V>
inline T atomicMax(T* p, V value) { return atomicExch(p, T(value) > *p ? T(value) : *p); }
template <class T, class U, class V>
inline T atomicCAS(T* p, U expected, V value) { return atomicExch(p, *p == T(expected) ? T(value) : *p); }

// Arithmetic. As in CUDA, min and max of floats ignore a NaN.

template <class A, class B>
inline auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B>
inline auto max(A a, B b) { return b > a || a != a ? b : a; }

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
#define sinpi gox_sinpi
#define cospi gox_cospi
#define sinpif gox_sinpi
#define cospif gox_cospi
template <class T>
inline T sinpi(T x) { return sinl(M_PIl * x); }
template <class T>
inline T cospi(T x) { return cosl(M_PIl * x); }
template <class T>
inline void sincospi(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }

// rounded keeps a result from being fused with the next operation.
template <class T>
inline T gox_rounded(T x) {
  asm("" : "+x"(x));
  return x;
}
inline float __fmul_rn(float a, float b) { return gox_rounded(a * b); }
inline float __fadd_rn(float a, float b) { return gox_rounded(a) + gox_rounded(b); }
inline float __fsub_rn(float a, float b) { return gox_rounded(a) - gox_rounded(b); }
inline double __dmul_rn(double a, double b) { return gox_rounded(a * b); }
inline double __dadd_rn(double a, double b) { return gox_rounded(a) + gox_rounded(b); }
inline double __dsub_rn(double a, double b) { return gox_rounded(a) - gox_rounded(b); }

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }

inline int __float_as_int(float x) { return gox_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return gox_bits<unsigned>(x); }
inline float __int_as_float(int x) { return gox_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return gox_bits<float>(x); }
inline long long __double_as_longlong(double x) { return gox_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return gox_bits<double>(x); }
