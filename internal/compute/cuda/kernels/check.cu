// The search for data that an op must refuse.
#include "walk.h"

enum Rule { InRange, NotZero, Probability, WholeClass, Ascending, BelowInfinity };

struct CheckArgs {
  u64* finding;  // four words, which start as all ones. See fault.go
  i64 number;    // among the checks that share it
  const void* in;
  i64 dtype, count, rule;
  i64 low, high;  // inclusive
  i64 excuses;    // whether there is a value that passes whatever the rule
  i64 excused;    // for WholeClass, the bits of a float64
  Walk walk;
};

DEVICE bool passes(const CheckArgs& a, i64 v) {
  return a.rule == NotZero ? v != 0 : (v >= a.low && v <= a.high) || (a.excuses && v == a.excused);
}

DEVICE bool passes(const CheckArgs& a, double v) {
  if (a.rule == BelowInfinity) return v != infinity();
  if (a.rule == Probability) return v >= 0 && v <= 1;
  return (v >= 0 && v <= double(a.high) && v == trunc(v)) || (a.excuses && v == __longlong_as_double(a.excused));
}

// Each word has the check's number, the position and a quarter of the value. So the least of each
// is from the first bad element of the first check that has one, with no lock.
DEVICE void note(const CheckArgs& a, i64 position, u64 value) {
  u64 key = u64(a.number) << 52 | u64(least(position, (1ll << 36) - 1)) << 16;
  FOUR(j) atomicMin(a.finding + j, key | (value >> 16 * j & 0xffff));
}

KERNEL(check, CheckArgs, 256) {
  i64 i = thread_number(), at[1];
  if (i >= a.count) return;
  a.walk.line(i, at);
  if (a.rule == Ascending) {  // of a dense vector
    if (i > 0 && load_key(a.dtype, a.in, i) < load_key(a.dtype, a.in, i - 1)) note(a, i, 0);
  } else if (a.dtype >= Float32) {
    double v = load_float(a.dtype, a.in, at[0]);
    if (!passes(a, v)) note(a, i, __double_as_longlong(v));
  } else {
    i64 v = load_integer(a.dtype, a.in, at[0]);
    if (!passes(a, v)) note(a, i, v);
  }
}
