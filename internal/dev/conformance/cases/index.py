import torch
import torch.nn.functional as F

from table import *


def select(x, axis, index):
    return x[(slice(None),) * (axis % x.dim()) + (index.long(),)]


def values_like(x, index, values):
    return torch.as_tensor(values, dtype=x.dtype).expand(index.shape)


def scatter(x, axis, index, values):
    """One slice at a time, since PyTorch's gradient is wrong for a repeated index."""
    for i, v in zip(index.split(1, axis), values_like(x, index, values).split(1, axis)):
        x = x.scatter(axis, i, v)
    return x


def scatter_add(x, axis, index, values):
    return x.scatter_add(axis, index, values_like(x, index, values))


def index_put(x, values, *index):
    return x.index_put(index, torch.as_tensor(values, dtype=x.dtype))


for dtype in DTYPES:
    a, picks = rand(dtype, 3, 4), indexes(4, 3, 5)
    case("Gather", torch.gather, a, 1, picks)
    case("Scatter", scatter, a, -1, picks, rand(dtype, 3, 5))
    case("IndexSelect", select, a, 0, indexes(3, 4))
    case("MaskedSelect", torch.masked_select, a, rand(boolean, 3, 4))
    case("MaskedFill", torch.masked_fill, a, rand(boolean, 4), 1)
    case("NonZero", torch.nonzero, a * rand(boolean, 3, 4))
    case("Triu", torch.triu, a, 1)
    case("Tril", torch.tril, a, 0)
    if dtype != boolean:
        case("ScatterAdd", scatter_add, a, 1, picks, rand(dtype, 3, 5))
for dtype in INTEGERS:
    case("IndexSelect", select, rand(f64, 2, 3), 1, indexes(3, 2, 2).to(dtype))
    case("OneHot", lambda x, n: F.one_hot(x.long(), n), indexes(4, 2, 3).to(dtype), 4)

x, empty, none = rand(f64, 2, 3, 4), rand(f64, 2, 0, 3), indexes(1, 0)
rows, grid = of(boolean, [False, True]), rand(boolean, 2, 3)
for name, reference, calls in [
    ("Gather", torch.gather, [(x, 0, indexes(2, 3, 2, 4)), (x, -2, indexes(3, 1, 4, 2)), (x[0, 0], 0, indexes(4, 6)), (x, 1, indexes(3, 2, 0, 4))]),
    ("Scatter", scatter, [(x, 0, indexes(2, 3, 2, 4), rand(f64, 3, 2, 4)), (x, 1, indexes(3, 2, 2, 3), rand(f64, 3)), (x, 2, indexes(4, 2, 3, 1), 2.5)]),
    ("ScatterAdd", scatter_add, [(x, 1, indexes(3, 2, 5, 3), rand(f64, 5, 1)), (x[0, 0], 0, indexes(4, 20), 1), (x, 1, indexes(3, 2, 0, 4), 1)]),
    ("IndexSelect", select, [(x, 1, indexes(3, 5)), (x, -1, indexes(4, 2, 3)), (x, 0, indexes(2)), (x, 1, none), (empty, 0, indexes(2, 3))]),
    ("IndexAdd", torch.index_add, [(x, 1, indexes(3, 4), rand(f64, 2, 4, 4)), (x[0], 0, none, rand(f64, 0, 4))]),
    ("Index", lambda x, *index: x[index], [
        (x, rows), (x, grid), (x, of(i64, [-1, 0, 1])), (x, indexes(2, 2, 1), of(i32, [-3, 2, 2])), (x, rows, indexes(3, 2)),
        (x, of(i64, 1), rand(boolean, 3, 4)), (x, rows & False), (x, of(boolean, True)),
    ]),
    ("IndexPut", index_put, [(x, 0, grid), (x, rand(f64, 4), rows), (x, rand(f64, 2, 4), of(i64, [-1, 0]), of(i64, [2, 0])), (x, 1, none)]),
    ("MaskedSelect", torch.masked_select, [(x, rand(boolean, 3, 1)), (x[0, 0], rand(boolean, 2, 4)), (empty, of(boolean, True)), (x[0, 0, 0], of(boolean, True))]),
    ("MaskedFill", torch.masked_fill, [(x, rand(boolean, 3, 1), rand(f64))]),
    ("NonZero", torch.nonzero, [(special(f32),), (x > 0,), (empty,), (x[0, 0, 0],), (x * 0,)]),
    ("OneHot", F.one_hot, [(indexes(3), 3), (none, 2)]),
    ("Triu", torch.triu, [(x, 0), (x, -1), (x, 2**62), (empty, 0)]),
    ("Tril", torch.tril, [(x, 2), (x, -1), (x, -9)]),
]:
    for args in calls:
        case(name, reference, *args)
case("ScatterAdd", scatter_add, rand(f32, 2), 0, indexes(2, 300), 0.25)
case("MaskedFill", torch.masked_fill, rand(f32, 4), rand(boolean, 4), -inf, smooth=False)
case("Tril", torch.tril, special(f32).reshape(3, 5), 0, grad=False)
