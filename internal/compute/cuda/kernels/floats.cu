// The functions of one or two floats that networks spend their time in, computed
// in the precision of their operands. A gradient's first operand is that of the result.
#include "map.h"

namespace floats {

template <class T> DEVICE T sign(T x) { return T(int(x > 0) - int(x < 0)); }
template <class T> DEVICE T normal_cdf(T x) { return erf(x * T(0.70710678118654752440)) * T(0.5) + T(0.5); }
template <class T> DEVICE T normal_density(T x) { return exp(x * x * T(-0.5)) * T(0.39894228040143267794); }

template <class T> DEVICE T sigmoid(T x) {
  T e = exp(-fabs(x));
  return (x < 0 ? e : T(1)) / (1 + e);
}

template <class T> DEVICE T silu_grad(T g, T x) {
  T gate = sigmoid(x);
  return g * gate * (1 + x * (1 - gate));
}

#define FUNCTIONS(F)                                       \
  F(Add, p + q)                                            \
  F(Sub, p - q)                                            \
  F(Mul, p * q)                                            \
  F(Div, p / q)                                            \
  F(Maximum, maximum(p, q))                                \
  F(Minimum, minimum(p, q))                                \
  F(Neg, -p)                                               \
  F(Abs, fabs(p))                                          \
  F(Sign, sign(p))                                         \
  F(Floor, floor(p))                                       \
  F(Ceil, ceil(p))                                         \
  F(Round, rint(p))                                        \
  F(Trunc, trunc(p))                                       \
  F(Square, p * p)                                         \
  F(Cube, p * p * p)                                       \
  F(Sqrt, sqrt(p))                                         \
  F(Rsqrt, 1 / sqrt(p))                                    \
  F(Reciprocal, 1 / p)                                     \
  F(Exp, exp(p))                                           \
  F(Log, log(p))                                           \
  F(Tanh, tanh(p))                                         \
  F(Erf, erf(p))                                           \
  F(ReLU, p < 0 ? 0 : p)                                   \
  F(Sigmoid, sigmoid(p))                                   \
  F(GELU, p * normal_cdf(p))                               \
  F(SiLU, p * sigmoid(p))                                  \
  F(LeakyReLU, p > 0 ? p : p * q)                          \
  F(AbsGrad, p * sign(q))                                  \
  F(ReLUGrad, q <= 0 ? 0 : p)                              \
  F(ExpGrad, p == 0 && isinf(q) ? 0 : p * q)               \
  F(TanhGrad, p * (1 - q * q))                             \
  F(SigmoidGrad, p * (1 - q) * q)                          \
  F(GELUGrad, p * (normal_cdf(q) + normal_density(q) * q)) \
  F(SiLUGrad, silu_grad(p, q))                             \
  F(PReLUSlopeGrad, p * minimum(q, T(0)))

MAP_FUNCTIONS(FUNCTIONS, 2, T)

}  // namespace floats

KERNEL(floats_f32, MapArgs, 256) { floats::map<float>(a); }
KERNEL(floats_f64, MapArgs, 256) { floats::map<double>(a); }
