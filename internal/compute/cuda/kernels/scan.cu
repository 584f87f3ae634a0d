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

// A float's running product, and from the end of the line its gradient, are both state = (state + g)·x. That is taken in
// order, since a later part could overflow where the whole would stay 0. But a long line's parts are first summed up, so that
// one thread can leap over each that is sure to stay in range, and note the states that the parts start from.
struct Leap {
  double gain, offset;  // the state after it, from a state of 1 with no g, and from a state of 0
  double low, high;     // the least and the greatest gain on the way, in magnitude
  double sign, start;   // sign is NaN if an x is 0 or not finite
};

enum Stage { Summing, Leaping, Writing };

struct ProductArgs {
  void* out;
  const void *x, *products, *grad;  // the last two are for the gradient, and are laid out as x is
  Leap* leaps;                      // null if there is one part
  i64 out_dtype, dtype;
  Divisor lines;
  i64 count, parts, share, stage;
  Walk walk;  // x, then the output
};

// A ProductLine visits a part's steps in order, with where each is, its x and its g.
struct ProductLine {
  const ProductArgs& a;
  i64 origin, stride;

  template <class Visit> DEVICE void operator()(i64 part, Visit visit) const {
#pragma unroll 2
    for (i64 k = part * a.share; k < least(a.count, (part + 1) * a.share); k++) {
      i64 at = origin + k * stride;
      visit(k, at, load_float(a.dtype, a.x, at), a.grad ? load_float(a.dtype, a.grad, at) : -0.0);
    }
  }
};

KERNEL(products, ProductArgs, 256) {
  i64 part = thread_number(), line = a.lines.peel(part), origin[2];
  if (part >= (a.stage == Leaping ? 1 : a.parts)) return;
  a.walk.line(line, origin);
  const auto& stride = a.walk.axes[0].stride;
  auto each = ProductLine{a, origin[0], stride[0]};
  auto leap = [&](i64 part) -> Leap& { return a.leaps[part * a.lines.value + line]; };
  auto in_range = [](double v) { return fabs(v) > 0x1p-1000 && fabs(v) < 0x1p1000; };
  double state = a.grad ? 0 : 1;
  if (a.stage == Summing) {
    Leap l = {1, 0, 1, 1, 1, 0};
    each(part, [&](i64, i64, double x, double g) {
      l.gain *= x, l.offset = (l.offset + g) * x, l.sign *= x / fabs(x);
      l.low = least(l.low, fabs(l.gain)), l.high = most(l.high, fabs(l.gain));
    });
    leap(part) = l;
  } else if (a.stage == Leaping) {
#pragma unroll 1
    for (part = 0; part < a.parts; part++) {
      Leap l = leap(part);
      leap(part).start = state;
      if (state != state) continue;
      // Beside the g that are added to it, a state that fades away does not matter.
      bool leaps = a.grad ? l.high < 0x1p1000 && fabs(state * l.high) < 0x1p1000 && fabs(l.offset) < 0x1p1000 && (fabs(state) < 0x1p100 || in_range(l.low))
                          : l.sign == l.sign && in_range(l.low) && in_range(l.high) && in_range(state * l.low) && in_range(state * l.high);
      if (leaps && l.gain == l.gain) state = state * l.gain + l.offset;
      else if (!a.grad && l.sign == l.sign && (state == 0 || fabs(state) == infinity())) state *= l.sign;
      else each(part, [&](i64, i64, double x, double g) { state = (state + g) * x; });
    }
  } else {
    if (a.leaps) state = leap(part).start;
    each(part, [&](i64 k, i64 at, double x, double g) {
      double total = state + g;
      state = total * x;
      double before = a.grad && k < a.count - 1 ? load_float(a.dtype, a.products, at + stride[0]) : 1;
      store_number(a.out_dtype, a.out, origin[1] + k * stride[1], a.grad ? total * before : state);
    });
  }
}
