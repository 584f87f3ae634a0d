import torch

from table import *

for a, b in [
    ((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 4)), ((2, 3), (3, 4)), ((1, 1), (1, 1)), ((2, 2, 3), (3, 4)), ((2, 2, 3), (3,)),
    ((2, 3), (2, 3, 4)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (3, 3, 2)), ((0, 3), (3, 2)), ((2, 0), (0, 3)), ((0, 2, 3), (1, 3, 2)),
]:
    for dtype in (f32, f64, i64):
        case("MatMul", torch.matmul, rand(dtype, *a), rand(dtype, *b))
for dtype in NUMBERS:
    case("MatMul", torch.matmul, rand(dtype, 7, 9), rand(dtype, 9, 17), slack=4)
case("MatMul", lambda a, b: a.double() @ b, rand(f32, 2, 3), rand(f64, 3, 2))
case("MatMul", torch.matmul, of(f32, [[nan, 1], [inf, 1], [0, 1]]), of(f32, [[0, 1], [1, 1]]), grad=False)
