// As floats.cu, for three or four operands, whose registers would slow the others.
#include "map.h"

namespace floats4 {

#define FUNCTIONS(F)                             \
  F(Clamp, minimum(maximum(p, q), r))            \
  F(DivisorGrad, -p * (q / r / r))               \
  F(GreaterGrad, q == r ? p / 2 : q < r ? 0 : p) \
  F(ClampGrad, q >= r && q <= s ? p : 0)         \
  F(ClampLowGrad, q < r && r < s ? p : 0)        \
  F(ClampHighGrad, q > s || s < r ? p : 0)       \
  F(LeakyReLUGrad, q > 0 ? p : p * r)

MAP_FUNCTIONS(FUNCTIONS, 4, T)

}  // namespace floats4

KERNEL(floats4_f32, MapArgs, 256) { floats4::map<float>(a); }
KERNEL(floats4_f64, MapArgs, 256) { floats4::map<double>(a); }
