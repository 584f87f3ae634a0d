import math

import torch

from table import *


def over(f, keep):
    return lambda x, *axes: f(x, dim=axes or tuple(range(x.dim())) or None, keepdim=keep)


def flattened(f):
    """For the reductions that PyTorch has on one axis only."""

    def reduce(x, dim, keepdim):
        axes = sorted(a % max(x.dim(), 1) for a in dim or ()) if x.dim() else []
        kept = [a for a in range(x.dim()) if a not in axes]
        y = f(x.permute(kept + axes).reshape([x.shape[a] for a in kept] + [math.prod(x.shape[a] for a in axes)]), -1)
        return y.reshape([1 if a in axes else n for a, n in enumerate(x.shape)]) if keepdim else y

    return reduce


def as_float(f):
    return lambda x, **options: f(x if x.is_floating_point() else x.float(), **options)


def as_number(f):
    return lambda x, axis: f(x.byte() if x.dtype == boolean else x, axis)


REDUCTIONS = {
    "Sum": torch.sum, "Mean": as_float(torch.mean), "Prod": flattened(torch.prod), "Max": torch.amax, "Min": torch.amin,
    "ArgMax": flattened(as_number(torch.argmax)), "ArgMin": flattened(as_number(torch.argmin)),
    "Any": flattened(lambda x, axis: x.bool().any(axis)), "All": flattened(lambda x, axis: x.bool().all(axis)),
    "Var": as_float(torch.var), "Std": as_float(torch.std), "LogSumExp": flattened(torch.logsumexp),
}
inputs = {dtype: rand(dtype, 2, 3, 4) for dtype in DTYPES}
awkward = [[1, nan, 3, nan], [inf, 1, 2, 3], [-inf, -inf, -inf, -inf], [inf, -inf, 0, 0], [1000, 1000, -1000, 2]]
ties = of(f64, [[0, 2, 3, 3], [0, 0, 5, 1], [4, 4, 4, 4]])

for name, f in REDUCTIONS.items():
    reference = over(f, False)
    for dtype, x in inputs.items():
        for axes in [(), (0,), (-1,)] + ([(1,), (2, 0), (0, 1)] if dtype == f64 else []):
            case(name, reference, x, *axes)
    for axes in [(), (1,), (0, 2)]:
        case(name + "Keep", over(f, True), inputs[f32], *axes)
    for dtype in FLOATS:
        case(name, reference, of(dtype, awkward), 1, grad=False)
        case(name, reference, of(dtype, awkward).T, 0, grad=False)
    case(name, reference, ties, 1, smooth=False)
    case(name, reference, of(f32, 2.5), grad=name not in ("Var", "Std"))
    case(name, reference, rand(f32, 0, 3), 1)
    if name not in ("Max", "Min", "ArgMax", "ArgMin"):
        case(name, reference, rand(f32, 0, 3), 0, grad=False)
case("Var", over(torch.var, False), rand(f64, 50) + 1e4, smooth=False, slack=1e3)
case("Sum", over(torch.sum, False), of(i32, [2**31 - 1] * 3))

for name, reference in {"Softmax": torch.softmax, "LogSoftmax": torch.log_softmax}.items():
    for dtype in FLOATS:
        for axis in (0, 1, -1):
            case(name, reference, inputs[dtype], axis)
        rows = of(dtype, awkward + [[0, -inf, 1, -inf]])
        case(name, reference, rows, 1, grad=False)
        case(name, reference, rows.T, 0, grad=False)
    case(name, lambda x, axis, f=reference: f(x.float(), axis), inputs[i32], 1)
    case(name, reference, rand(f32, 2, 0), 1)
