// The loads and stores of element-wise kernels.
#pragma once
#include "walk.h"

struct MapArgs {
  void* out;
  const void* in[4];  // null for a constant
  u64 constant[4];    // as it would lie in memory
  i64 count;          // of positions
  i32 function;
  i32 quads;  // a position is four elements, aligned or all the same one
  i64 rank;
  Axis<5> axes[6];  // the output, then the inputs
};

template <class T> DEVICE T from_bits(u64 bits) {
  if constexpr (!is_float<T>) return T(bits);
  else if constexpr (sizeof(T) == 4) return __int_as_float(int(bits));
  else return __longlong_as_double(bits);
}

// A Mapping is one thread's four elements of N operands of type T, but for the
// first, which is stored as First. It reads them all before it stores any, so
// the output may be an input.
template <class T, int N, class First = T> struct Mapping {
  T x[4][4] = {};  // by operand
  i64 to[4];
  int count = 0;

  template <class S> DEVICE void load_quad(const MapArgs& a, int o, i64 at) {
    const S* p = (const S*)a.in[o];
    if (p && a.axes[0].stride[1 + o] != 0) {
      Quad<S> q = quad_at(p + at);
      FOUR(j) x[o][j] = q.v[j];
    } else {
      S v = p ? p[at] : from_bits<S>(a.constant[o]);
      FOUR(j) x[o][j] = v;
    }
  }

  template <class S> static DEVICE S load(const MapArgs& a, int o, i64 at) {
    return a.in[o] ? ((const S*)a.in[o])[at] : from_bits<S>(a.constant[o]);
  }

  DEVICE explicit Mapping(const MapArgs& a) {
    i64 at[1 + N];
    if (a.quads) {
      if (thread_number() >= a.count) return;
      locate(a.axes, 0, int(a.rank), thread_number(), at);
      count = 4, to[0] = at[0];
      load_quad<First>(a, 0, at[1]);
#pragma unroll
      for (int o = 1; o < N; o++) load_quad<T>(a, o, at[1 + o]);
      return;
    }
    FOUR(j) {
      i64 i = first_of_four() + j * blockDim.x;
      if (i >= a.count) return;
      locate(a.axes, 0, int(a.rank), i, at);
      count = j + 1, to[j] = at[0];
      x[0][j] = load<First>(a, 0, at[1]);
#pragma unroll
      for (int o = 1; o < N; o++) x[o][j] = load<T>(a, o, at[1 + o]);
    }
  }

  template <class R> DEVICE void store(const MapArgs& a, const Quad<R>& result) const {
    R* out = (R*)a.out;
    if (a.quads) quad_at(out + to[0]) = result;
    else FOUR(j) if (j < count) out[to[j]] = result.v[j];
  }
};

// A generated header lists a module's functions as F(code, value), where the value is
// an expression in the operands p, q, r and s, taken from a record in package op.
#define FUNCTION_CASE(code, ...)                                                           \
  case code:                                                                               \
    FOUR(j) {                                                                              \
      [[maybe_unused]] const T p = m.x[0][j], q = m.x[1][j], r = m.x[2][j], s = m.x[3][j]; \
      result.v[j] = (__VA_ARGS__);                                                         \
    }                                                                                      \
    break;

// MAP_FUNCTIONS defines map<T>, which applies one of a list of functions of up to
// N operands and stores a Result.
#define MAP_FUNCTIONS(LIST, N, Result)                          \
  template <class T> static DEVICE void map(const MapArgs& a) { \
    Mapping<T, N> m(a);                                         \
    if (m.count == 0) return;                                   \
    Quad<Result> result = {};                                   \
    switch (a.function) { LIST(FUNCTION_CASE) }                 \
    m.store(a, result);                                         \
  }
