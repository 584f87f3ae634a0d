// Several element-wise ops in one pass. A kernel interprets them, and evaluates the very
// expressions of the separate kernels, whose sources it includes without their entry points.
#include "map.h"

#undef KERNEL
#define KERNEL(name, Args, max_threads) template <class> DEVICE void unused_##name(const Args& a)

#define LINK_CASE(code, ...)                                                       \
  case code:                                                                       \
    _Pragma("unroll") for (int j = 0; j < N; j++) {                                \
      [[maybe_unused]] const T p = x[0][j], q = x[1][j], r = x[2][j], s = x[3][j]; \
      y[j] = (__VA_ARGS__);                                                        \
    }                                                                              \
    break;

#define LINK_FUNCTIONS(module)                                                                      \
  namespace module {                                                                                \
  template <class T, int N> DEVICE void apply(int function, const T (&x)[4][N], T (&y)[N]) {        \
    switch (function) { FUNCTIONS(LINK_CASE) }                                                      \
  }                                                                                                 \
  }

#include "floats.cu"
LINK_FUNCTIONS(floats)
#undef FUNCTIONS
#include "floats4.cu"
LINK_FUNCTIONS(floats4)
#undef FUNCTIONS
#include "compare.cu"
LINK_FUNCTIONS(compare)
#undef FUNCTIONS
#include "doubles.cu"

#undef KERNEL
#define KERNEL(name, Args, max_threads) extern "C" __global__ void __launch_bounds__(max_threads) name(const Args a)

enum Family { Floats, Floats4, Compare, Doubles, Choose, Convert };
enum Source { Absent = 253, Constant, Previous };  // or else a slot

struct ChainLink {
  void* out;        // dense, or null if only later links read the result
  u64 constant[4];  // as it would lie in memory
  u8 sources[4];
  u8 family, function, dtype, slot;  // the result's dtype, and where it is kept, or Absent
};

struct ChainInput {
  const void* at;
  i64 stride[5];
  i32 dtype, aligned;  // along the fastest axis, it is aligned quads
};

struct ChainArgs {
  i64 count, width;  // of threads, and the fastest axis's size
  i32 input_count, link_count, rank, aligned;
  Divisor axes[5];  // the first counts threads
  ChainInput inputs[12];  // each starts in the slot of its number
  ChainLink links[32];
};

template <class S, class T, int N> DEVICE void load_run(const ChainInput& in, i64 at, int count, S (&x)[N]) {
  if constexpr (N == 4) {
    if (in.aligned && count == 4) {
      Quad<T> quad = quad_at((const T*)in.at + at);
      FOUR(j) x[j] = quad.v[j];
      return;
    }
  }
#pragma unroll
  for (int j = 0; j < N; j++) x[j] = ((const T*)in.at)[at + (j < count ? j : 0) * in.stride[0]];
}

template <class T, class S, int N> DEVICE void store_run(const ChainArgs& a, void* out, i64 at, int count, const S (&y)[N]) {
  if constexpr (N == 4) {
    if (a.aligned && count == 4) {
      quad_at((T*)out + at) = {{T(y[0]), T(y[1]), T(y[2]), T(y[3])}};
      return;
    }
  }
#pragma unroll
  for (int j = 0; j < N; j++) if (j < count) ((T*)out)[at + j] = T(y[j]);
}

template <class T, int N> struct alignas(N * sizeof(T)) Slot {
  T v[N];
};

#define EACH(j) _Pragma("unroll") for (int j = 0; j < N; j++)

// A thread takes N neighbours along the fastest axis. It reads all of its inputs before it
// stores anything, so an output may take an input's place. A Bool is computed as 0 or 1.
template <class T, int N> DEVICE void chain(const ChainArgs& a) {
  __shared__ Slot<T, N> slots[14][128];  // a thread's own, since registers cannot be indexed
  i64 rest = thread_number(), along[5] = {};
  if (rest >= a.count) return;
  along[0] = N * a.axes[0].peel(rest);
  i64 position = rest * a.width + along[0];
  int count = int(least<i64>(N, a.width - along[0]));
#pragma unroll
  for (int k = 1; k < 5; k++) if (k < a.rank) along[k] = a.axes[k].peel(rest);

#pragma unroll 1
  for (int i = 0; i < a.input_count; i++) {
    const ChainInput& in = a.inputs[i];
    i64 at = along[0] * in.stride[0];
#pragma unroll
    for (int k = 1; k < 5; k++) if (k < a.rank) at += along[k] * in.stride[k];
    Slot<T, N> x;
    if (in.dtype == Bool) {
      load_run<T, u8>(in, at, count, x.v);
    } else if (sizeof(T) == 4 && in.dtype > Float64) {
      u16 halves[N];
      load_run<u16, u16>(in, at, count, halves);
      EACH(j) x.v[j] = widen(in.dtype, halves[j]);
    } else {
      load_run<T, T>(in, at, count, x.v);
    }
    slots[i][threadIdx.x] = x;
  }

  Slot<T, N> y = {};
#pragma unroll 1
  for (int i = 0; i < a.link_count; i++) {
    const ChainLink& link = a.links[i];
    T x[4][N] = {};
    FOUR(o) {
      int source = link.sources[o];
      if (source == Absent) break;
      Slot<T, N> from = y;
      if (source == Constant) EACH(j) from.v[j] = from_bits<T>(link.constant[o]);
      else if (source != Previous) from = slots[source][threadIdx.x];
      EACH(j) x[o][j] = from.v[j];
    }
    switch (link.family) {
      case Floats: floats::apply(link.function, x, y.v); break;
      case Floats4: floats4::apply(link.function, x, y.v); break;
      case Compare: compare::apply(link.function, x, y.v); break;
      case Doubles: EACH(j) y.v[j] = T(doubles::evaluate(link.function, x[0][j], x[1][j], x[2][j])); break;
      case Choose: EACH(j) y.v[j] = x[0][j] != 0 ? x[1][j] : x[2][j]; break;
      case Convert: EACH(j) y.v[j] = x[0][j]; break;
    }
    if (sizeof(T) == 4 && link.dtype > Float64) {
      u16 halves[N];
      EACH(j) halves[j] = narrow(link.dtype, float(y.v[j])), y.v[j] = widen(link.dtype, halves[j]);
      if (link.out) store_run<u16>(a, link.out, position, count, halves);
    } else if (link.out && link.dtype == Bool) {
      bool truths[N];
      EACH(j) truths[j] = y.v[j] != 0;
      store_run<u8>(a, link.out, position, count, truths);
    } else if (link.out) {
      store_run<T>(a, link.out, position, count, y.v);
    }
    if (link.slot != Absent) slots[link.slot][threadIdx.x] = y;
  }
}

KERNEL(chain_floats, ChainArgs, RESIDENT(4)) { chain<float, 4>(a); }
KERNEL(chain_doubles, ChainArgs, 256) { chain<double, 1>(a); }
