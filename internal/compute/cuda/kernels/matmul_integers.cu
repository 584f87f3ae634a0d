// Matrix products of integers, which wrap round.
#include "matmul.h"

KERNEL(product_u8, MatMulArgs, 256) { tiled_product<u8, 64>(a); }
KERNEL(product_i32, MatMulArgs, 256) { tiled_product<i32, 64>(a); }
KERNEL(product_i64, MatMulArgs, 256) { tiled_product<i64, 64>(a); }
KERNEL(dots_u8, MatMulArgs, 256) { dots<u8>(a); }
KERNEL(dots_i32, MatMulArgs, 256) { dots<i32>(a); }
KERNEL(dots_i64, MatMulArgs, 256) { dots<i64>(a); }
