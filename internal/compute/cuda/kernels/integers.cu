// Element-wise functions of integers and booleans. They wrap round, and division
// rounds toward minus infinity. Zero divisors and negative powers were refused
// before the launch.
#include "map.h"

namespace integers {

template <class T> DEVICE T negated(T x) { return T(0 - Wrapping<T>(x)); }

template <class T> DEVICE T power(T x, T exponent) {
  Wrapping<T> result = 1, base = x;
#pragma unroll 1
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return T(result);
}

template <class T> DEVICE T floor_div(T a, T b) {
  if (b == 0) return 0;
  if (i64(b) == -1) return negated(a);  // the lowest number's quotient overflows
  T quotient = a / b, remainder = a - quotient * b;
  return quotient - T(remainder != 0 && (i64(remainder) < 0) != (i64(b) < 0));
}

#define FUNCTIONS(F)                                                        \
  F(Add, T(Wrapping<T>(p) + Wrapping<T>(q)))                                \
  F(Sub, T(Wrapping<T>(p) - Wrapping<T>(q)))                                \
  F(Mul, T(Wrapping<T>(p) * Wrapping<T>(q)))                                \
  F(Pow, power(p, q))                                                       \
  F(FloorDiv, floor_div(p, q))                                              \
  F(Mod, T(Wrapping<T>(p) - Wrapping<T>(floor_div(p, q)) * Wrapping<T>(q))) \
  F(Maximum, most(p, q))                                                    \
  F(Minimum, least(p, q))                                                   \
  F(Clamp, least(most(p, q), r))                                            \
  F(Neg, negated(p))                                                        \
  F(Abs, i64(p) < 0 ? negated(p) : p)                                       \
  F(Sign, T(int(p > 0) - int(i64(p) < 0)))                                  \
  F(ReLU, most(p, T(0)))                                                    \
  F(Floor, p)                                                               \
  F(Not, p ^ 1)                                                             \
  F(Xor, p ^ q)                                                             \
  F(WrapIndex, i64(p) < 0 ? T(p + q) : p)

MAP_FUNCTIONS(FUNCTIONS, 3, T)

}  // namespace integers

KERNEL(integers_u8, MapArgs, 256) { integers::map<u8>(a); }
KERNEL(integers_i32, MapArgs, 256) { integers::map<i32>(a); }
KERNEL(integers_i64, MapArgs, 256) { integers::map<i64>(a); }
