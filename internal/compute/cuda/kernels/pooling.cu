// Max and average pooling. A gradient has a thread for
// each input element, which visits the windows that cover it in order.
#include "walk.h"

// A Window is the coordinates first, first+dilation, ... that lie in the input.
struct Window {
  i64 first, count;
  i64 padded;  // the count with those in the padding, but not those beyond it
};

struct PoolAxis {
  Divisor size, out, stride, dilation;
  i64 kernel, padding, adaptive;

  // before counts the taps that lie less than a distance after the first.
  DEVICE i64 before(i64 distance) const { return least(kernel, dilation.quotient(most(distance, 0ll) + dilation.value - 1)); }

  DEVICE Window window(i64 position) const {
    if (adaptive) {
      i64 first = out.quotient(position * size.value), count = out.quotient((position + 1) * size.value + out.value - 1) - first;
      return {first, count, count};
    }
    i64 start = position * stride.value - padding;
    if (start >= 0 && start + (kernel - 1) * dilation.value < size.value) return {start, kernel, kernel};
    i64 skipped = before(-start);
    return {start + skipped * dilation.value, before(size.value - start) - skipped, before(size.value + padding - start)};
  }

  // spanning finds the windows [lo, hi) whose ends lie on either side of coordinate i.
  DEVICE void spanning(i64 i, i64& lo, i64& hi) const {
    if (adaptive) {
      lo = size.quotient(i * out.value), hi = size.quotient((i + 1) * out.value + size.value - 1);
      return;
    }
    lo = stride.quotient(most(i + padding - (kernel - 1) * dilation.value, 0ll) + stride.value - 1);
    hi = least(out.value, stride.quotient(i + padding) + 1);
  }

  DEVICE bool on_tap(const Window& w, i64 i) const {
    i64 distance = i - w.first;
    return dilation.value == 1 || dilation.peel(distance) == 0;
  }
};

struct PoolArgs {
  void* out;
  const void* in;
  i64* winners;  // where each maximum is in its plane, or -1
  i64 count, count_padding, dtype;
  PoolAxis h, w;

  DEVICE i64 divisor(const Window& rows, const Window& columns) const {
    return most(1ll, count_padding ? rows.padded * columns.padded : rows.count * columns.count);
  }

  // S is how elements are stored. For either half it is u16, and the arithmetic is float32.
  template <class S> DEVICE auto load(i64 i) const {
    if constexpr (sizeof(S) == 2) return widen(dtype, ((const u16*)in)[i]);
    else return ((const S*)in)[i];
  }

  template <class S, class T> DEVICE void store(T v) const {
    if constexpr (sizeof(S) == 2) ((u16*)out)[thread_number()] = narrow(dtype, float(v));
    else ((S*)out)[thread_number()] = S(v);
  }
};

// each_tap calls visit(index, value) for the window of a thread's output.
template <class S, class Visit> DEVICE i64 each_tap(const PoolArgs& a, Visit visit) {
  i64 plane = thread_number();
  Window columns = a.w.window(a.w.out.peel(plane)), rows = a.h.window(a.h.out.peel(plane));
  const i64 origin = plane * a.h.size.value * a.w.size.value;
#pragma unroll 1
  for (i64 r = 0; r < rows.count; r++) {
    i64 index = (rows.first + r * a.h.dilation.value) * a.w.size.value + columns.first;
    for (i64 c = 0; c < columns.count; c++, index += a.w.dilation.value) visit(index, a.load<S>(origin + index));
  }
  return a.divisor(rows, columns);
}

// Of equal elements the first wins; a NaN beats all, and the last NaN wins.
template <class S, class T = S> DEVICE void max_pool(const PoolArgs& a) {
  if (thread_number() >= a.count) return;
  T best = T(-infinity());
  i64 where = -1;
  each_tap<S>(a, [&](i64 index, T v) {
    if (v > best || v != v || where < 0) best = v, where = index;
  });
  if (a.winners) a.winners[thread_number()] = where;
  else a.store<S>(best);
}

template <class S, class T = S> DEVICE void average_pool(const PoolArgs& a) {
  if (thread_number() >= a.count) return;
  double sum = 0;
  i64 divisor = each_tap<S>(a, [&](i64, T v) { sum += v; });
  a.store<S>(sum / divisor);
}

template <bool Max, class S, class T = S> DEVICE void pool_grad(const PoolArgs& a) {
  i64 plane = thread_number(), top, bottom, left, right;
  if (plane >= a.count) return;
  i64 column = a.w.size.peel(plane), row = a.h.size.peel(plane);
  a.h.spanning(row, top, bottom);
  a.w.spanning(column, left, right);
  T sum = 0;
#pragma unroll 1
  for (i64 r = top; r < bottom; r++) {
#pragma unroll 1
    for (i64 c = left, at = (plane * a.h.out.value + r) * a.w.out.value + c; c < right; c++, at++) {
      if constexpr (Max) {
        if (a.winners[at] == row * a.w.size.value + column) sum += a.load<S>(at);
      } else {
        Window rows = a.h.window(r), columns = a.w.window(c);
        if (row >= rows.first && column >= columns.first && a.h.on_tap(rows, row) && a.w.on_tap(columns, column)) {
          sum += a.load<S>(at) / T(a.divisor(rows, columns));
        }
      }
    }
  }
  a.store<S>(sum);
}

KERNEL(max_pool_f32, PoolArgs, 256) { max_pool<float>(a); }
KERNEL(max_pool_f64, PoolArgs, 256) { max_pool<double>(a); }
KERNEL(max_pool_h16, PoolArgs, 256) { max_pool<u16, float>(a); }
KERNEL(average_pool_f32, PoolArgs, 256) { average_pool<float>(a); }
KERNEL(average_pool_f64, PoolArgs, 256) { average_pool<double>(a); }
KERNEL(average_pool_h16, PoolArgs, 256) { average_pool<u16, float>(a); }
KERNEL(max_pool_grad_f32, PoolArgs, 256) { pool_grad<true, float>(a); }
KERNEL(max_pool_grad_f64, PoolArgs, 256) { pool_grad<true, double>(a); }
KERNEL(max_pool_grad_h16, PoolArgs, 256) { pool_grad<true, u16, float>(a); }
KERNEL(average_pool_grad_f32, PoolArgs, 256) { pool_grad<false, float>(a); }
KERNEL(average_pool_grad_f64, PoolArgs, 256) { pool_grad<false, double>(a); }
KERNEL(average_pool_grad_h16, PoolArgs, 256) { pool_grad<false, u16, float>(a); }
