// Running sums and products.
//
// A team of at most a warp takes one part of a line. If lines have several parts,
// a first launch finds each part's total.
#include "team.h"

struct ScanArgs {
  void* out;
  const void* in;
  void* totals;
  i64 out_dtype, dtype;
  Divisor lines;
  i64 count, parts, share;
  i64 log_lanes;
  i64 totalling;  // this is the first launch
  i64 multiply;
  i64 positions;  // if not 0, the output lists where the first so many true elements are
  Walk walk;      // the input, then the output
};

template <class T> DEVICE void scan(const ScanArgs& a) {
  typedef Wrapping<T> A;
  auto merge = [&](A x, A y) { return a.multiply ? x * y : x + y; };
  const A neutral = a.multiply ? 1 : 0;
  Team team(a.log_lanes);
  i64 part = team.number, line = a.lines.peel(part), origin[2];
  a.walk.line(line, origin);
  bool active = part < a.parts;
  A *totals = (A*)a.totals, carry = neutral;
  if (a.parts > 1 && !a.totalling) {
    team.each(active ? part : 0, [&](i64 k) { return totals[k * a.lines.value + line]; }, [&](i64, A v) { carry = merge(carry, v); });
    carry = team.combine(carry, merge);
  }
  i64 end = active ? least(a.count, (part + 1) * a.share) : 0;
#pragma unroll 1
  for (i64 done = 0; done < a.share; done += 4 * team.lanes) {
    i64 first = part * a.share + done + 4 * team.lane, from[4], to[4];
    T x[4] = {};
    if (first < end) {
      FOUR(j) {
        i64 at[2];
        a.walk.step(first + j < end ? first + j : first, at);
        from[j] = origin[0] + at[0], to[j] = origin[1] + at[1];
      }
      load_four(a.dtype, a.in, from, x);
    }
    A running = carry;
    if (team.lanes > 1) {
      A through = neutral;
      FOUR(j) if (first + j < end) through = merge(through, A(x[j]));
#pragma unroll 1
      for (int gap = 1; gap < team.lanes; gap *= 2) {
        A earlier = __shfl_up_sync(~0u, through, gap);
        if (team.lane >= gap) through = merge(earlier, through);
      }
      A before = __shfl_up_sync(~0u, through, 1);
      if (team.lane > 0) running = merge(carry, before);
      carry = merge(carry, __shfl_sync(~0u, through, threadIdx.x % 32 | (team.lanes - 1)));
    }
    FOUR(j) if (first + j < end) {
      running = merge(running, A(x[j]));
      if (a.totalling) continue;
      if (!a.positions) store_number(a.out_dtype, a.out, to[j], T(running));
      else if (x[j] != 0 && i64(running) <= a.positions) ((i64*)a.out)[i64(running) - 1] = first + j;
    }
    if (team.lanes == 1) carry = running;
  }
  if (a.totalling && active && team.lane == 0) totals[team.number] = carry;
}

KERNEL(scan_floats, ScanArgs, 256) { scan<double>(a); }
KERNEL(scan_integers, ScanArgs, 256) { scan<i64>(a); }

struct ProductGradArgs {
  void* out;
  const void *x, *products, *grad;
  i64 dtype, lines, count;
  Divisor inner;
};

// A thread takes a whole line of dense operands, from its end.
KERNEL(product_grad, ProductGradArgs, 256) {
  i64 outer = thread_number(), stride = a.inner.value;
  if (outer >= a.lines) return;
  i64 column = a.inner.peel(outer);
  double later = 0;
#pragma unroll 1
  for (i64 k = a.count - 1, at = (outer * a.count + k) * stride + column; k >= 0; k--, at -= stride) {
    double total = later + load_float(a.dtype, a.grad, at), before = k > 0 ? load_float(a.dtype, a.products, at - stride) : 1;
    later = total * load_float(a.dtype, a.x, at);
    store_number(a.dtype, a.out, at, total * before);
  }
}
