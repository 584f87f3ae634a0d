// The element-wise functions that are computed in float64 whatever their
// operands, as on the CPU. A gradient's first operand is that of the result.
#include "map.h"

namespace doubles {

DEVICE bool rounds_up(double remainder, double divisor) { return remainder != 0 && (remainder < 0) != (divisor < 0); }

DEVICE double modulo(double a, double b) {
  double remainder = fmod(a, b);
  return rounds_up(remainder, b) ? remainder + b : remainder;
}

// floor_div starts from the exact remainder, so that it agrees with modulo.
DEVICE double floor_div(double a, double b) {
  if (b == 0) return a / b;
  double remainder = fmod(a, b), quotient = round((a - remainder) / b);
  return rounds_up(remainder, b) ? quotient - 1 : quotient;
}

DEVICE double power(double a, double b) { return b == 2 ? a * a : b == 3 ? a * a * a : b == -1 ? 1 / a : pow(a, b); }

// angle_slope is a/(a² + b²), also where the squares do not fit, and 0 at the origin.
DEVICE double angle_slope(double a, double b) {
  double size = maximum(fabs(a), fabs(b));
  if (size == 0) return 0;
  if (size == infinity()) return a / size;
  a /= size, b /= size;
  return a / (a * a + b * b) / size;
}

// The bound keeps a cross-entropy and its slope finite at 0 and 1.
DEVICE double bounded(double logarithm) { return maximum(logarithm, -100.0); }

#define FUNCTIONS(F)                                                            \
  F(Pow, power(p, q))                                                           \
  F(FloorDiv, floor_div(p, q))                                                  \
  F(Mod, modulo(p, q))                                                          \
  F(Softplus, maximum(p, 0.0) + log1p(exp(-fabs(p))))                           \
  F(ELU, p > 0 ? p : q * expm1(p))                                              \
  F(Expm1, expm1(p))                                                            \
  F(Log1p, log1p(p))                                                            \
  F(Log2, log2(p))                                                              \
  F(Log10, log10(p))                                                            \
  F(Sin, sin(p))                                                                \
  F(Cos, cos(p))                                                                \
  F(Tan, tan(p))                                                                \
  F(Asin, asin(p))                                                              \
  F(Acos, acos(p))                                                              \
  F(Atan, atan(p))                                                              \
  F(Sinh, sinh(p))                                                              \
  F(Cosh, cosh(p))                                                              \
  F(Asinh, asinh(p))                                                            \
  F(Acosh, acosh(p))                                                            \
  F(Atanh, atanh(p))                                                            \
  F(Atan2, atan2(p, q))                                                         \
  F(BinaryCrossEntropy, (q - 1) * bounded(log1p(-p)) - q * bounded(log(p)))     \
  F(BaseGrad, r == 0 ? 0 : p * r * (r == 2 ? q : power(q, r - 1)))              \
  F(ExponentGrad, q == 0 && r >= 0 ? 0 : p * pow(q, r) * log(q))                \
  F(ModulusGrad, -p * floor_div(q, r))                                          \
  F(SoftplusGrad, p / (1 + exp(-q)))                                            \
  F(ELUGrad, q > 0 ? p : p * r * exp(q))                                        \
  F(SqrtGrad, p / (2 * q))                                                      \
  F(RsqrtGrad, -0.5 * p * q * q * q)                                            \
  F(ReciprocalGrad, -p * q * q)                                                 \
  F(ErfGrad, p * 1.12837916709551257390 * exp(-q * q))                          \
  F(Expm1Grad, p == 0 && isinf(q) ? 0 : p * (q + 1))                            \
  F(Log1pGrad, p / (q + 1))                                                     \
  F(Log2Grad, p / (q * 0.69314718055994530942))                                 \
  F(Log10Grad, p / (q * 2.30258509299404568402))                                \
  F(SinGrad, p * cos(q))                                                        \
  F(CosGrad, -p * sin(q))                                                       \
  F(TanGrad, p * (1 + q * q))                                                   \
  F(AsinGrad, p / sqrt(1 - q * q))                                              \
  F(AcosGrad, -p / sqrt(1 - q * q))                                             \
  F(AtanGrad, p / (1 + q * q))                                                  \
  F(SinhGrad, p * cosh(q))                                                      \
  F(CoshGrad, p * sinh(q))                                                      \
  F(AsinhGrad, p / sqrt(q * q + 1))                                             \
  F(AcoshGrad, p / sqrt(q * q - 1))                                             \
  F(AtanhGrad, p / (1 - q * q))                                                 \
  F(Atan2RiseGrad, p * angle_slope(r, q))                                       \
  F(Atan2RunGrad, -p * angle_slope(q, r))                                       \
  F(BinaryCrossEntropyGrad, p * (q - r) / maximum(q * (1 - q), double(1e-12f))) \
  F(BinaryCrossEntropyTargetGrad, p * (bounded(log1p(-q)) - bounded(log(q))))

enum Function { FUNCTIONS(FUNCTION_NAME) };

// One copy serves both dtypes and all four of a thread's elements.
static __device__ __noinline__ double evaluate(int function, double p, double q, double r) {
#define RETURN_VALUE(name, ...) \
  case name: return (__VA_ARGS__);
  switch (function) { FUNCTIONS(RETURN_VALUE) }
  return 0;
}

template <class T> DEVICE void map(const MapArgs& a) {
  Mapping<T, 3> m(a);
  if (m.count == 0) return;
  Quad<T> result = {};
  FOUR(j) if (j < m.count) result.v[j] = T(evaluate(a.function, m.x[0][j], m.x[1][j], m.x[2][j]));
  m.store(a, result);
}

}  // namespace doubles

KERNEL(doubles_f32, MapArgs, 256) { doubles::map<float>(a); }
KERNEL(doubles_f64, MapArgs, 256) { doubles::map<double>(a); }
