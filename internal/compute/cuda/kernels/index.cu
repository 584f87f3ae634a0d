// Gathering and scattering. Indexes are refused by a check, which may be late, so a bad one is passed over.
#include "walk.h"

struct GatherArgs {
  void* out;
  const void* in;
  const i64* index;
  i64 count, limit, stride;
  Walk walk;  // the input with an index of 0, then the indexes
};

template <class T> DEVICE void gather(const GatherArgs& a) {
  i64 first = first_of_four(), from[4], index[4];
  if (first >= a.count) return;
  FOUR(j) {
    i64 at[2];
    a.walk.line(least(first + j * blockDim.x, a.count - 1), at);
    from[j] = at[0], index[j] = a.index[at[1]];
  }
  T x[4];
  FOUR(j) x[j] = u64(index[j]) < u64(a.limit) ? ((const T*)a.in)[from[j] + index[j] * a.stride] : 0;
  FOUR(j) if (first + j * blockDim.x < a.count) ((T*)a.out)[first + j * blockDim.x] = x[j];
}

KERNEL(gather_u8, GatherArgs, 256) { gather<u8>(a); }
KERNEL(gather_h16, GatherArgs, 256) { gather<u16>(a); }
KERNEL(gather_i32, GatherArgs, 256) { gather<i32>(a); }
KERNEL(gather_i64, GatherArgs, 256) { gather<i64>(a); }

struct ScatterArgs {
  void* out;
  const i64* index;
  const void* values;
  const i64* order;  // each line's steps, sorted by their indexes; null for short lines
  i64 order_line, order_step;
  void* sums;   // or null. For each line, the sum of each 256 ranks that have the same index
  i64 summing;  // this launch finds those
  Divisor lines;
  i64 count, limit, skipped, add, dtype;
  Walk walk;  // the output, the indexes and the values
};

// One thread takes all the values for one place, in order, so nothing is atomic.
template <class T, class Sum> DEVICE void scatter(const ScatterArgs& a) {
  i64 k = thread_number(), line = a.lines.peel(k), at[3];
  if (k >= (a.summing ? a.count / 256 : a.order ? a.count : 1)) return;
  a.walk.line(line, at);
  const auto& stride = a.walk.axes[0].stride;
  auto index = [&](i64 step) { return a.index[at[1] + step * stride[1]]; };
  auto value = [&](i64 step) { return ((const T*)a.values)[at[2] + step * stride[2]]; };
  auto place = [&](i64 i) -> T& { return ((T*)a.out)[at[0] + i * stride[0]]; };
  auto term = [&](T v) { return sizeof(T) == 2 ? Sum(widen(a.dtype, v)) : Sum(v); };
  auto rounded = [&](Sum v) { return sizeof(T) == 2 ? T(narrow(a.dtype, v)) : T(v); };
  auto usable = [&](i64 i) { return u64(i) < u64(a.limit) && i != a.skipped; };
  if (!a.order) {
#pragma unroll 1
    for (i64 step = 0; step < a.count; step++) {
      i64 i = index(step);
      if (!usable(i)) continue;
      if (sizeof(T) != 2 || !a.add) {
        place(i) = a.add ? T(Sum(place(i)) + Sum(value(step))) : value(step);
        continue;
      }
      // Halves are rounded once, at the last value for their place.
      Sum sum = term(place(i));
      i64 last = 0;
#pragma unroll 1
      for (i64 other = 0; other < a.count; other++) {
        if (index(other) == i) sum += term(value(other)), last = other;
      }
      if (last == step) place(i) = rounded(sum);
    }
    return;
  }

  auto sorted = [&](i64 rank) { return a.order[line * a.order_line + rank * a.order_step]; };
  auto sum_at = [&](i64 rank) -> Sum& { return ((Sum*)a.sums)[rank / 256 * a.lines.value + line]; };
  if (a.summing) {
    k *= 256;
    if (index(sorted(k)) != index(sorted(k + 255))) return;
    Sum sum = 0;
#pragma unroll 4
    for (int j = 0; j < 256; j++) sum += term(value(sorted(k + j)));
    sum_at(k) = sum;
    return;
  }
  i64 i = index(sorted(k));
  if (!usable(i) || (k > 0 && index(sorted(k - 1)) == i)) return;
  // Gallop to the last equal index, so that the loads of the sum need not wait for each other.
  auto equal = [&](i64 rank) { return rank < a.count && index(sorted(rank)) == i; };
  i64 last = k, leap = 1;
  for (; equal(last + leap); leap *= 2) last += leap;
  for (leap /= 2; leap > 0; leap /= 2) last += equal(last + leap) ? leap : 0;
  if (!a.add) {
    place(i) = value(sorted(last));
    return;
  }
  Sum sum = term(place(i));
#pragma unroll 1
  while (k <= last) {
    i64 end = a.sums ? least(last, k | 255) : last;
    if (a.sums && end - k == 255) sum += sum_at(k), k += 256;
#pragma unroll 4
    for (; k <= end; k++) sum += term(value(sorted(k)));
  }
  place(i) = rounded(sum);
}

KERNEL(scatter_u8, ScatterArgs, 256) { scatter<u8, u32>(a); }
KERNEL(scatter_i32, ScatterArgs, 256) { scatter<i32, u32>(a); }
KERNEL(scatter_i64, ScatterArgs, 256) { scatter<i64, u64>(a); }
KERNEL(scatter_h16, ScatterArgs, 256) { scatter<u16, float>(a); }
KERNEL(scatter_f32, ScatterArgs, 256) { scatter<float, double>(a); }
KERNEL(scatter_f64, ScatterArgs, 256) { scatter<double, double>(a); }
