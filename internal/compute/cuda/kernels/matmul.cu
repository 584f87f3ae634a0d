// Matrix products of floats.
#include "matmul.h"

KERNEL(wide_product_f32, MatMulArgs, 256) { tiled_product<float, 128>(a); }
KERNEL(product_f32, MatMulArgs, RESIDENT(4)) { tiled_product<float, 64>(a); }
KERNEL(product_f64, MatMulArgs, RESIDENT(2)) { tiled_product<double, 64>(a); }
KERNEL(dots_f32, MatMulArgs, 256) { dots<float>(a); }
KERNEL(dots_f64, MatMulArgs, 256) { dots<double>(a); }
