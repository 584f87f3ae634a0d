import torch
import torch.nn.functional as F

from table import *

# Name: reference, and the range of ordinary inputs.
REAL = {
    "Sqrt": (torch.sqrt, 0.1, 9), "Rsqrt": (torch.rsqrt, 0.1, 9), "Reciprocal": (torch.reciprocal, 0.1, 9),
    "Exp": (torch.exp, -5, 5), "Expm1": (torch.expm1, -2, 2), "Log": (torch.log, 0.1, 9), "Log1p": (torch.log1p, -0.9, 9),
    "Log2": (torch.log2, 0.1, 9), "Log10": (torch.log10, 0.1, 9), "Sin": (torch.sin, -7, 7), "Cos": (torch.cos, -7, 7),
    "Tan": (torch.tan, -1.4, 1.4), "Asin": (torch.asin, -0.9, 0.9), "Acos": (torch.acos, -0.9, 0.9), "Atan": (torch.atan, -5, 5),
    "Sinh": (torch.sinh, -3, 3), "Cosh": (torch.cosh, -3, 3), "Tanh": (torch.tanh, -3, 3), "Asinh": (torch.asinh, -5, 5),
    "Acosh": (torch.acosh, 1.1, 9), "Atanh": (torch.atanh, -0.9, 0.9), "Erf": (torch.erf, -3, 3), "Sigmoid": (torch.sigmoid, -6, 6),
}
for name, (reference, low, high) in REAL.items():
    for dtype in FLOATS:
        case(name, reference, rand(dtype, 2, 5, low=low, high=high))
        case(name, reference, special(dtype), grad=False)
    case(name, reference, of(i32, [0, 1, 3]))
    case(name, reference, rand(f32, 0, 2))

for name, reference, args in [
    ("GELU", F.gelu, ()), ("SiLU", F.silu, ()), ("Softplus", lambda x: F.softplus(x, threshold=50), ()),
    ("LeakyReLU", F.leaky_relu, (0.1,)), ("ELU", F.elu, (1.5,)),
]:
    for dtype in FLOATS:
        case(name, reference, rand(dtype, 2, 9, low=-5, high=5), *args)
        case(name, reference, of(dtype, [0.0, 1e-20, 30.0, -30.0, 1000.0, -1000.0]), *args, smooth=False)
        case(name, reference, of(dtype, [nan]), *args, grad=False)

for name, reference in {
    "Neg": torch.neg, "Abs": torch.abs, "Sign": torch.sign, "Floor": torch.floor, "Ceil": torch.ceil, "Round": torch.round,
    "Trunc": torch.trunc, "Square": torch.square, "ReLU": torch.relu,
}.items():
    for dtype in NUMBERS:
        case(name, reference, rand(dtype, 2, 5))
    for dtype in FLOATS:
        case(name, reference, special(dtype), grad=False)
    case(name, reference, of(f32, 0.0), smooth=False)

for name, reference in {"Not": torch.logical_not, "IsNaN": torch.isnan, "IsInf": torch.isinf, "IsFinite": torch.isfinite}.items():
    for dtype in DTYPES:
        case(name, reference, special(dtype) if dtype in FLOATS else rand(dtype, 2, 4))

for source in DTYPES:
    x = rand(source, 2, 4, low=0, high=9)
    case("Clone", torch.clone, x)
    for target in DTYPES:
        case("As", torch.Tensor.to, x, target, smooth=target != f32)
case("As", torch.Tensor.to, of(f32, [-2.7, 2.7]), i64)
case("As", torch.Tensor.to, special(f64), boolean)
case("As", torch.Tensor.to, of(i64, [2**40 + 5, -1]), i32)
case("Detach", torch.detach, rand(f32, 3))
case("ThereAndBack", lambda x: x * x, rand(f64, 2, 3))
