// Float32 and the halves, for kernels that compute in float32 and learn the dtype at run time.
#pragma once
#include "numbers.h"

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define ROLLED _Pragma("unroll 1")

// afresh has what follows from a number worked out again here, rather than kept in registers from earlier.
DEVICE int afresh(int n) {
  asm volatile("" : "+r"(n));
  return n;
}

DEVICE float load_single(i64 dtype, const void* p, i64 at) { return dtype == Float32 ? ((const float*)p)[at] : widen(dtype, ((const u16*)p)[at]); }

DEVICE void store_single(i64 dtype, void* p, i64 at, float v) {
  if (dtype == Float32) ((float*)p)[at] = v;
  else ((u16*)p)[at] = narrow(dtype, v);
}

// widen_pair takes two halves as they lie in memory.
template <int dtype> DEVICE void widen_pair(u32 pair, float* to) {
  if constexpr (dtype == BFloat16) {
    to[0] = __uint_as_float(pair << 16), to[1] = __uint_as_float(pair & 0xffff0000);
  } else {
    EACH(i, 2) asm("cvt.f32.f16 %0, %1;" : "=f"(to[i]) : "h"(u16(pair >> 16 * i)));
  }
}

// Words are moved by one load or store.
template <int N> struct alignas(4 * N) Words {
  u32 v[N];
};

// load_quads has its loads in flight together. Each must be aligned to its four elements.
DEVICE void load_quads(i64 dtype, const void* p, const i64 (&at)[4], Quad<float> (&x)[4]) {
  if (dtype == Float32) {
    FOUR(j) x[j] = quad_at((const float*)p + at[j]);
    return;
  }
  Words<2> pairs[4];
  FOUR(j) pairs[j] = *(const Words<2>*)((const u16*)p + at[j]);
  if (dtype == BFloat16) {
    FOUR(j) EACH(i, 2) widen_pair<BFloat16>(pairs[j].v[i], x[j].v + 2 * i);
  } else {
    FOUR(j) EACH(i, 2) widen_pair<Float16>(pairs[j].v[i], x[j].v + 2 * i);
  }
}
