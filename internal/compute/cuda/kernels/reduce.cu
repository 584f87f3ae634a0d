// Reductions. Floats are accumulated in float64, and integers in int64.
#include "reduce.h"

struct ReduceArgs {
  i64 variant;
  double parameter;
  Reduction reduction;
};

// Elementwise makes a reducer of one whose add takes an element of type T.
template <class T, class R> struct Elementwise : R {
  static DEVICE void fold(const ReduceArgs& a, typename R::Acc& acc, const Batch& batch) {
    T x[4];
    load_four(a.reduction.dtype, a.reduction.in, batch.at, x);
    FOUR(j) if (j < batch.count) R::add(a, acc, x[j], batch.number[j]);
  }
  static DEVICE void finish(const ReduceArgs& a, i64 at, const typename R::Acc& acc) {
    store_number(a.reduction.out_dtype, a.reduction.out, at, R::result(a, acc));
  }
};

template <class A> struct Adding {
  typedef A Acc;
  static DEVICE Acc start(const ReduceArgs&) { return 0; }
  static DEVICE Acc merge(const ReduceArgs&, Acc x, Acc y) { return x + y; }
};

// The parameter divides the sum.
struct FloatSum : Adding<double> {
  static DEVICE void add(const ReduceArgs&, Acc& acc, double v, i64) { acc += v; }
  static DEVICE double result(const ReduceArgs& a, Acc acc) { return acc / a.parameter; }
};

struct IntegerSum : Adding<u64> {
  static DEVICE void add(const ReduceArgs&, Acc& acc, i64 v, i64) { acc += v; }
  static DEVICE i64 result(const ReduceArgs&, Acc acc) { return acc; }
};

// The variant asks whether all are true, rather than any.
struct Truth : Adding<i64> {
  static DEVICE void add(const ReduceArgs&, Acc& acc, double v, i64) { acc += v != 0; }
  static DEVICE i64 result(const ReduceArgs& a, Acc acc) { return a.variant ? acc == a.reduction.count : acc > 0; }
};

// Length is for float32, whose squares all fit a float64.
struct Length : Adding<double> {
  static DEVICE void add(const ReduceArgs&, Acc& acc, double v, i64) { acc += v * v; }
  static DEVICE double result(const ReduceArgs&, Acc acc) { return sqrt(acc); }
};

struct IntegerProduct {
  typedef u64 Acc;
  static DEVICE Acc start(const ReduceArgs&) { return 1; }
  static DEVICE void add(const ReduceArgs&, Acc& acc, i64 v, i64) { acc *= v; }
  static DEVICE Acc merge(const ReduceArgs&, Acc x, Acc y) { return x * y; }
  static DEVICE i64 result(const ReduceArgs&, Acc acc) { return acc; }
};

// The exponent is kept apart, or one lane's overflow would turn another's zero into NaN.
struct FloatProduct {
  struct Acc {
    double fraction;
    i64 exponent;
  };
  static DEVICE Acc split(double v, i64 exponent) {
    int more = 0;
    if (fabs(v) < infinity()) v = frexp(v, &more);
    return {v, exponent + more};
  }
  static DEVICE Acc start(const ReduceArgs&) { return {1, 0}; }
  static DEVICE void add(const ReduceArgs& a, Acc& acc, double v, i64) { acc = merge(a, acc, split(v, 0)); }
  static DEVICE Acc merge(const ReduceArgs&, Acc x, Acc y) { return split(x.fraction * y.fraction, x.exponent + y.exponent); }
  static DEVICE double result(const ReduceArgs&, Acc acc) { return ldexp(acc.fraction, int(most(least(acc.exponent, 4096ll), -4096ll))); }
};

// The variant asks for the least, rather than the greatest.
template <class T> struct Extreme {
  typedef T Acc;
  static DEVICE Acc start(const ReduceArgs& a) {
    if constexpr (is_float<T>) return a.variant ? infinity() : -infinity();
    else return a.variant ? 0x7fffffffffffffff : -0x7fffffffffffffff - 1;
  }
  static DEVICE void add(const ReduceArgs& a, Acc& acc, T v, i64) { acc = merge(a, acc, v); }
  static DEVICE Acc merge(const ReduceArgs& a, Acc x, Acc y) { return a.variant ? minimum(x, y) : maximum(x, y); }
  static DEVICE T result(const ReduceArgs&, Acc acc) { return acc; }
};

// Leader finds where the Extreme is. NaN beats every number, and the first of equals wins.
template <class T> struct Leader {
  struct Acc {
    T value;
    i64 number;
  };
  static DEVICE bool beats(const ReduceArgs& a, T x, T y) { return (a.variant ? x < y : x > y) || (x != x && y == y); }
  static DEVICE Acc start(const ReduceArgs& a) { return {Extreme<T>::start(a), a.reduction.count}; }
  static DEVICE void add(const ReduceArgs& a, Acc& acc, T v, i64 number) { acc = merge(a, acc, {v, number}); }
  static DEVICE Acc merge(const ReduceArgs& a, Acc x, Acc y) {
    return beats(a, y.value, x.value) || (y.number < x.number && !beats(a, x.value, y.value)) ? y : x;
  }
  static DEVICE i64 result(const ReduceArgs&, Acc acc) { return acc.number; }
};

// The parameter is the degrees of freedom, and the variant asks for the square root.
struct Spread {
  typedef Moments Acc;
  static DEVICE Acc start(const ReduceArgs&) { return {}; }
  static DEVICE void add(const ReduceArgs&, Acc& acc, double v, i64) { acc.add(v); }
  static DEVICE Acc merge(const ReduceArgs&, Acc x, Acc y) { return x.merged(y); }
  static DEVICE double result(const ReduceArgs& a, Acc acc) {
    double variance = acc.centred().squares / a.parameter;
    return a.variant ? sqrt(variance) : variance;
  }
};

struct LogSumExp {
  struct Acc {
    double shift, sum;  // stands for sum * exp(shift)
  };
  static DEVICE Acc start(const ReduceArgs&) { return {-infinity(), 0}; }
  static DEVICE void add(const ReduceArgs& a, Acc& acc, double v, i64) { acc = merge(a, acc, {v, 1}); }
  static DEVICE Acc merge(const ReduceArgs&, Acc x, Acc y) {
    Acc high = x.shift < y.shift ? y : x, low = x.shift < y.shift ? x : y;
    return {high.shift, high.sum + low.sum * (low.shift == high.shift ? 1 : exp(low.shift - high.shift))};
  }
  static DEVICE double result(const ReduceArgs&, Acc acc) { return acc.shift + log(acc.sum); }
};

static __device__ __noinline__ double any_power(double x, double p) { return pow(x, p); }

// The parameter is the power.
struct Norm {
  struct Acc {
    double scale, sum;  // stands for sum * scale^power, so that nothing overflows
  };
  static DEVICE Acc start(const ReduceArgs&) { return {0, 0}; }
  static DEVICE void add(const ReduceArgs& a, Acc& acc, double v, i64) { acc = merge(a, acc, {fabs(v), 1}); }
  static DEVICE Acc merge(const ReduceArgs& a, Acc x, Acc y) {
    Acc high = x.scale < y.scale ? y : x, low = x.scale < y.scale ? x : y;
    double ratio = low.scale == high.scale ? 1 : low.scale / high.scale, p = a.parameter;
    return {high.scale, high.sum + low.sum * (p == 2 ? ratio * ratio : p == 1 ? ratio : any_power(ratio, p))};
  }
  static DEVICE double result(const ReduceArgs& a, Acc acc) {
    return acc.scale * (a.parameter == 2 ? sqrt(acc.sum) : any_power(acc.sum, 1 / a.parameter));
  }
};

#define REDUCTION(name, T, Reducer) \
  KERNEL(name, ReduceArgs, 256) { reduce<Elementwise<T, Reducer>>(a, a.reduction); }

REDUCTION(sum_floats, double, FloatSum)
REDUCTION(sum_integers, i64, IntegerSum)
REDUCTION(product_floats, double, FloatProduct)
REDUCTION(product_integers, i64, IntegerProduct)
REDUCTION(extreme_floats, double, Extreme<double>)
REDUCTION(extreme_integers, i64, Extreme<i64>)
REDUCTION(leader_floats, double, Leader<double>)
REDUCTION(leader_integers, i64, Leader<i64>)
REDUCTION(truth, double, Truth)
REDUCTION(spread, double, Spread)
REDUCTION(euclidean_norm, double, Length)
REDUCTION(power_norm, double, Norm)
KERNEL(log_sum_exp, ReduceArgs, RESIDENT(4)) { reduce<Elementwise<double, LogSumExp>>(a, a.reduction); }
