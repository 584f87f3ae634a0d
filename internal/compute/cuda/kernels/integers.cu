// Element-wise functions of integers and booleans. They wrap round, and division
// rounds toward minus infinity. Zero divisors and negative powers are refused
// by a check, which may be late, so they must do no harm here.
#include "map.h"
#include "integers_gen.h"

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

MAP_FUNCTIONS(FUNCTIONS, 3, T)

}  // namespace integers

KERNEL(integers_u8, MapArgs, 256) { integers::map<u8>(a); }
KERNEL(integers_i32, MapArgs, 256) { integers::map<i32>(a); }
KERNEL(integers_i64, MapArgs, 256) { integers::map<i64>(a); }
