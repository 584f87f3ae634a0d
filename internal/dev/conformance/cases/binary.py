import operator

import torch

from table import *


def tensor_or_number(f):
    """For the functions that PyTorch has only on two tensors."""
    return lambda a, b: f(a, torch.as_tensor(b, dtype=torch.result_type(a, b)) if isinstance(b, (int, float)) else b)


ARITHMETIC = {
    "Add": torch.add, "Sub": torch.sub, "Mul": torch.mul, "Div": torch.div,
    "Maximum": tensor_or_number(torch.maximum), "Minimum": tensor_or_number(torch.minimum), "Atan2": tensor_or_number(torch.atan2),
}
COMPARISONS = {"Eq": torch.eq, "Ne": torch.ne, "Lt": torch.lt, "Le": torch.le, "Gt": torch.gt, "Ge": torch.ge}
LOGIC = {"And": torch.logical_and, "Or": torch.logical_or, "Xor": torch.logical_xor}

operands = {dtype: (rand(dtype, 2, 1, 3), rand(dtype, 2, 1)) for dtype in DTYPES}
extremes = {dtype: of(dtype, [nan, inf, -inf, 0.0, 2.0, -0.5]) for dtype in FLOATS}

for name, reference in (ARITHMETIC | COMPARISONS | LOGIC).items():
    for dtype, (a, b) in operands.items():
        if (name, dtype) != ("Sub", boolean):
            case(name, reference, a, b)
    for dtype, x in extremes.items():
        case(name, reference, x, x.reshape(-1, 1), grad=False)
    case(name, reference, rand(f32, 0, 1), rand(f32, 3))
    case(name, reference, operands[i64][0], operands[f32][1])
    if name not in LOGIC:
        for dtype in (u8, i64, f32, f64):
            case(name, reference, operands[dtype][0], 3)
            case(name, reference, operands[dtype][0], 0.75)

# Promotion: between tensors, with a tensor that has no axes, and with a number.
for first, (a, _) in operands.items():
    for second, (_, b) in operands.items():
        case("Mul", torch.mul, a, b)
        case("Add", torch.add, a, b[0, 0])
        case("Add", torch.add, a[0, 0, 0], b[0, 0])
    for number in (True, 2, 2.0):
        case("Mul", torch.mul, a, number)
case("Add", torch.add, of(i64, [2**62 + 1]), 2**53 + 1)
case("Add", torch.add, of(u8, [200]), 100)
case("Maximum", torch.maximum, of(f32, [1.0, 2.0]), of(f32, [1.0, 3.0]), smooth=False)
case("Minimum", torch.minimum, of(f32, [1.0, 2.0]), of(f32, [1.0, 3.0]), smooth=False)

for dtype in FLOATS:
    case("Pow", torch.pow, rand(dtype, 2, 3, low=0.2, high=3), rand(dtype, 3))
    case("Pow", torch.pow, extremes[dtype], extremes[dtype].reshape(-1, 1), grad=False)
    case("Pow", torch.pow, of(dtype, [0.0, 0.0, 2.0]), of(dtype, [0.0, 2.0, 0.0]), smooth=False)
    for exponent in (0, 1, 2, 3, -1):
        case("Pow", torch.pow, operands[dtype][0], exponent)
    case("Pow", torch.pow, rand(dtype, 4, low=0.2, high=3), 0.5)
for dtype in INTEGERS:
    case("Pow", torch.pow, operands[dtype][0], of(dtype, [0, 1, 7]))
case("Pow", torch.pow, of(i32, [4, 9]), 0.5)

for name, reference in {"FloorDiv": lambda a, b: torch.div(a, b, rounding_mode="floor"), "Mod": torch.remainder}.items():
    for dtype in NUMBERS:
        case(name, reference, rand(dtype, 5, 1, low=-9, high=9), of(dtype, [2, 7] if dtype == u8 else [2, -4]))
    for dtype, x in extremes.items():
        case(name, reference, x, x.reshape(-1, 1), grad=False)
    case(name, reference, of(f64, [1.0]), 0.1, smooth=False)

for dtype in NUMBERS:
    case("Clamp", torch.clamp, rand(dtype, 2, 5), 0, 1)
    case("Clamp", torch.clamp, rand(dtype, 4, 5), rand(dtype, 5), rand(dtype, 4, 1))
case("Clamp", torch.clamp, rand(i64, 5), -2.5, 2.5)
case("Clamp", torch.clamp, special(f32), -1, 1, grad=False)
case("Clamp", torch.clamp, of(f32, [-1.0, 1.0]), -1, 1, smooth=False)

mask = of(boolean, [[True, False, True], [False, False, True]])
for dtype, (a, b) in operands.items():
    case("Where", torch.where, mask, a, b)
    case("Where", torch.where, mask, a, 1)
    case("Where", torch.where, mask, -inf, b, smooth=False)
case("Where", torch.where, mask, 1, 0)
case("Where", torch.where, mask, 1.5, 0)
case("Where", torch.where, mask, operands[f32][0], operands[f64][1])

for name, reference in {"Add": operator.iadd, "Sub": operator.isub, "Mul": operator.imul, "Div": operator.itruediv}.items():
    for dtype in FLOATS:
        case(name + "InPlace", reference, rand(dtype, 2, 3), rand(f64, 3), mutates=True)
        case(name + "InPlace", reference, rand(dtype, 2, 3), 3, mutates=True)
case("AddInPlace", operator.iadd, rand(i32, 2, 3), rand(i64, 2, 1), mutates=True)
case("PowInPlace", lambda x, e: x**e, rand(f64, 2, 3), 3, mutates=True)
case("PowInPlace", lambda x, e: x**e, rand(i64, 2, 3), 3, mutates=True)
case("ClampInPlace", torch.clamp_, rand(f64, 2, 3), -1, 1, mutates=True)
case("ReLUInPlace", torch.relu_, rand(f64, 2, 3), mutates=True)
for dtype in DTYPES:
    case("Assign", torch.Tensor.copy_, rand(dtype, 2, 3), rand(f64, 3, low=0, high=9), mutates=True, smooth=dtype != f32)
    case("Assign", torch.Tensor.fill_, rand(dtype, 2, 3), 1, mutates=True)


def write_through_views(x, y):
    z = x * 2
    column, repeated = z[:, 1], z[1].expand(2, -1)
    z[1] = y
    z[:, 1:].mul_(y[0])
    fresh = torch.zeros_like(x)
    fresh[0] = z[1]
    return z, column, repeated, fresh


case("WriteThroughViews", write_through_views, rand(f64, 3, 4), rand(f64, 4))
